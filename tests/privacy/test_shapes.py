"""Identifiers go whatever they touch or sit in. In shapes.jsonl, double guillemets mark what must go."""

import base64
import json
import random
import re
from pathlib import Path
from urllib.parse import quote, unquote

import pytest

from flywheel.core.json_text import parse
from flywheel.core.json_values import leaves
from flywheel.core.messages import Tool
from flywheel.core.policy import ToolPolicy
from flywheel.core.schemas import violations
from flywheel.detectors.context import step_contexts
from flywheel.detectors.grounding_checks import sourceless_values
from flywheel.privacy.blobs import holds_marker
from flywheel.privacy.rewriting import Rescrubber
from flywheel.privacy.vault import Vault
from flywheel.records import Gap
from tests.builders import call, step, tool
from tests.privacy.conftest import KEY

# Single guillemets mark what must stay.
SHAPES = [json.loads(line) for line in Path(__file__).with_name("shapes.jsonl").read_text("utf-8").splitlines()]
PNG = b"\x89PNG\r\n\x1a\n" + random.Random(1).randbytes(3000)
NOISE = base64.b64encode(random.Random(2).randbytes(900)).decode()
PICTURE = base64.b64encode(PNG).decode()


def unmarked(text):
    return re.sub("[«»‹›]", "", text)


def types(text):
    return [(len(path), type(value)) for path, value in leaves(parse(text))]


def result_of(scrub_step, text):
    return scrub_step(step(calls=(call("act", result=text),))).calls[0].result.content


@pytest.mark.parametrize("kind", sorted({row["kind"] for row in SHAPES}))
def test_identifiers_go_and_what_is_around_them_stays(scrub, scrub_step, kind):
    for marked in (row["text"] for row in SHAPES if row["kind"] == kind):
        text = unmarked(marked)
        quoted = json.loads(result_of(scrub_step, json.dumps({"output": text})))["output"]
        for new in (scrub(text), quoted):
            assert [value for value in re.findall("«(.*?)»", marked, re.DOTALL) if value in new] == [], new
            assert [value for value in re.findall("‹(.*?)›", marked, re.DOTALL) if value not in new] == [], new
            assert types(new) == types(text), new


@pytest.mark.parametrize("seed", range(12))
def test_scrubbing_what_is_scrubbed_changes_nothing(scrubber, seed):
    request, result = (unmarked(row["text"]) for row in random.Random(seed).sample(SHAPES, 2))
    raw = [step(request=request, calls=(call("act", result=result, picture=PICTURE),))]
    (first,) = scrubber.conversations([raw], {})
    (second,) = scrubber.conversations([raw], {first.conversation_id: first.discoveries})
    assert (second.steps, second.discoveries) == (first.steps, [])
    rescrubber = Rescrubber(Vault(KEY, first.conversation_id, first.discoveries), first.steps, ())
    assert rescrubber.steps(first.steps) == first.steps


@pytest.mark.parametrize("seed", range(3))
def test_json_stays_json_whatever_pieces_it_holds(scrub_step, seed):
    rng = random.Random(seed)

    def piece():
        text = unmarked(rng.choice(SHAPES)["text"])
        return text[rng.randrange(len(text) // 2) * rng.randrange(2) : rng.randrange(len(text) * 2)]

    for _ in range(15):
        value = {"note": piece() + piece(), "whole": parse(unmarked(rng.choice(SHAPES)["text"])), "phone": piece()}
        text = json.dumps(value, ensure_ascii=rng.random() < 0.5)
        assert types(result_of(scrub_step, text)) == types(text)


IDENTIFIERS = {
    "My zip code is {}.": ("zip", "12345"),
    "My postcode is {}.": ("postcode", "560001"),
    "My PIN is {}.": ("pin", "4821"),
    "My user id is {}.": ("user_id", "77120"),
    "I was born on {}.": ("dob", "1981-03-14"),
    "Call me on {}.": ("phone", "4158675309"),
    "My name is {}.": ("last_name", "Price"),
    "我的卡号{}被扣款了。": ("card_number", "4539148803436467"),
    "The MAC is {}.": ("mac", "3c:22:fb:9a:10:7e"),
}
CODES = ["#EBD{}", "ORD-{}", "{}-B", "A{}Z", "#{}", "inv_{}", "2024/{}"]
KEYS = ["order_id", "sku", "reference", "query", "code"]


@pytest.mark.parametrize("seed", range(6))
def test_a_value_reads_the_same_in_the_message_and_the_call_and_makes_no_fault(scrub_step, seed):
    rng = random.Random(seed)
    for sentence, (key, value) in IDENTIFIERS.items():
        other, code = rng.choice(KEYS), rng.choice(CODES).format(value)
        arguments = {key: value, other: code}
        schemas = {name: {"type": "string", "maxLength": len(text)} for name, text in arguments.items()}
        request = f"{sentence.format(value)} Look up {code} please."
        new = scrub_step(step(request=request, tools=[tool("act", **schemas)], calls=(call("act", **arguments),)))
        arguments = new.calls[0].parsed_arguments()
        assert arguments[key] != value
        assert new.messages[0].text == f"{sentence.format(arguments[key])} Look up {arguments[other]} please."
        assert not violations(new.tools[0], arguments)
        assert not list(sourceless_values(next(step_contexts([new], ToolPolicy()))))


def test_a_postcode_inside_an_order_id_stays(scrub_step):
    new = scrub_step(step(request="My zip code is 12345. See #EBD12345.", calls=(call("act", order_id="#EBD12345"),)))
    assert new.messages[0].text.count("12345") == 1 and new.calls[0].parsed_arguments() == {"order_id": "#EBD12345"}


def test_a_value_has_one_stand_in_in_every_form(scrub_step):
    said = "four five three nine one four eight eight oh three four three six four six seven"
    arguments = {"card": "4539148803436467", "day": 14, "month": 3, "year": 1981, "lat": 51.50135, "lon": -0.14189}
    request = f"Born 14.03.1981, card {said}, /u/{quote('ravi@acme.org')}. I live at 51.50135, -0.14189"
    new = scrub_step(step(request=request, calls=(call("act", email="ravi@acme.org", **arguments),)))
    now = new.calls[0].parsed_arguments()
    words = "zero one two three four five six seven eight nine".split()
    assert all(now[name] != arguments[name] for name in ("card", "lat", "lon")) and abs(now["lat"] - 51.5) < 0.1
    assert unquote(new.messages[0].text) == (
        f"Born {now['day']:02}.{now['month']:02}.1981, card {' '.join(words[int(digit)] for digit in now['card'])}, "
        f"/u/{now['email']}. I live at {now['lat']}, {now['lon']}"
    )


def test_an_email_in_an_enum_goes_and_the_call_is_as_valid_as_it_was(scrub_step):
    offered = tool("act", to={"type": "string", "enum": ["ravi@acme.org", "kim@acme.org", "nobody"]})
    new = scrub_step(step(tools=[offered], calls=(call("act", to="kim@acme.org"), call("act", to="bo@acme.org"))))
    assert "acme" not in repr(new) and "nobody" in repr(new.tools)
    offered = Tool.from_json(new.tools[0].json)
    assert [len(violations(offered, one.parsed_arguments())) for one in new.calls] == [0, 1]


@pytest.mark.parametrize("encode", [base64.b64encode, base64.urlsafe_b64encode, base64.encodebytes])
def test_text_in_base64_is_scrubbed_in_place(scrub_step, encode):
    mail = "From: ravi@acme.org\n\nWhere is order A-1207?>>> It is très late.\n" * 6
    result = json.dumps({"content": encode(mail.encode()).decode(), "size": 3})
    new = scrub_step(step(calls=(call("act", result=result, email="ravi@acme.org"),)))
    expected = mail.replace("ravi@acme.org", new.calls[0].parsed_arguments()["email"])
    assert json.loads(new.calls[0].result.content) == {"content": encode(expected.encode()).decode(), "size": 3}
    assert new.gaps == ()


@pytest.mark.parametrize(
    "blob",
    [
        PICTURE,
        f"data:image/png;base64,{PICTURE}",
        f"See ![it](data:image/jpeg;base64,{PICTURE}) here",
        base64.encodebytes(PNG).decode(),
        json.dumps({"screenshot": PICTURE}).replace("/", "\\/"),
        {"type": "audio", "data": NOISE},
        {"type": "Buffer", "data": list(PNG)},
        repr({"body": PNG}),
        "\\x" + PNG.hex(),
    ],
    ids=lambda blob: str(blob)[:12],
)
def test_a_blob_leaves_a_marker_and_a_gap(scrub_step, blob):
    new = scrub_step(step(calls=(call("act", result=json.dumps({"ok": "yes", "it": blob, "after": "ravi@acme.org"})),)))
    result = new.calls[0].result.content
    assert len(result) < 200 and holds_marker(result) and "ravi" not in result and json.loads(result)["ok"] == "yes"
    assert new.gaps == (Gap.MEDIA,)


def test_an_attachment_inside_an_encoded_mail_is_dropped(scrub_step):
    mail = f"Subject: photo\r\n\r\n{base64.encodebytes(PNG).decode()}--end--"
    new = result_of(scrub_step, json.dumps({"raw": base64.urlsafe_b64encode(mail.encode()).decode()}))
    decoded = base64.urlsafe_b64decode(json.loads(new)["raw"]).decode()
    assert re.fullmatch(r"Subject: photo\r\n\r\n\[dropped image, 3 KB, \w+\]\n--end--", decoded)


def test_a_step_is_not_accused_of_what_a_picture_showed(scrub_step):
    parts = [{"type": "text", "text": "This one"}, {"type": "image", "source": {"type": "base64", "data": PICTURE}}]
    new = scrub_step(step(messages=[{"role": "user", "content": parts}]))
    assert PICTURE not in repr(new) and not list(sourceless_values(next(step_contexts([new], ToolPolicy()))))


@pytest.mark.parametrize(
    "text",
    [
        json.dumps({"signature": NOISE * 4}),
        json.dumps({"type": "redacted_thinking", "data": NOISE}),
        "\n".join(random.Random(number).randbytes(32).hex() for number in range(80)),
        json.dumps({"data": "".join(random.Random(3).choices("ACGT", k=5000))}),
        json.dumps({"data": list(range(100))}),
    ],
    ids=lambda text: text[:12],
)
def test_what_only_looks_like_a_blob_stays(scrub_step, text):
    assert result_of(scrub_step, text) == text


def test_spans_point_into_the_text_as_it_was_given(scrubber):
    text = f"a data:image/png;base64,{PICTURE} ravi@acme.org"
    ((_, spans),) = scrubber.texts([text])
    assert [(text[start:end], kind) for start, end, kind, _ in spans] == [
        (text.split()[1], "BLOB"),
        ("ravi@acme.org", "EMAIL_ADDRESS"),
    ]


@pytest.mark.parametrize(
    "raw", ["4158675309", "wa-447911123456", "sms:020 7946 0958", "Maria Garcia", "maria.garcia", "chat_john_okafor_3"]
)
def test_a_row_id_that_is_a_phone_number_or_a_name_goes(scrub_step, raw):
    new = scrub_step(step(source_id=raw, conversation_id=raw))
    assert not re.search("(?i)867|791112|7946|maria|garcia|john|okafor", new.source_id)
    assert new.conversation_id == KEY.pseudonym("conversation", raw)


@pytest.mark.parametrize("raw", ["retail-17", "1767225600", "20260131-0042", "claude-sonnet-airline-3", "price_check"])
def test_other_row_ids_stay(scrub_step, raw):
    assert scrub_step(step(source_id=raw, conversation_id=raw)).source_id == raw


def test_a_customer_who_bears_a_word_of_the_policy_does_not_rewrite_it(scrub_step):
    policy = {"role": "system", "content": "Refund the price difference. Price matches need a bill."}
    request = {"role": "user", "content": "My name is Bill Price. Is the overdue bill a fair price? Regards, Bill"}
    new = scrub_step(step(messages=[policy, request], calls=()))
    assert new.messages[0].json == policy
    assert re.fullmatch(
        r"My name is (?!Bill)(\w+) (?!Price)\w+\. Is the overdue bill a fair price\? Regards, \1", new.messages[1].text
    )
