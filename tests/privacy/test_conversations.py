import ipaddress
import json
import re
from dataclasses import replace
from datetime import date

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.default_models import name_model
from flywheel.access.keys import Key
from flywheel.core.messages import Tool, parse_messages, to_json_list
from flywheel.core.schemas import violations
from flywheel.privacy.patterns import passes_luhn
from flywheel.privacy.scrubber import Scrubber
from flywheel.privacy.settings import PrivacySettings
from tests.builders import call, step, tool


@pytest.fixture(scope="session")
def exchange(scrub_step):
    """Scrubs a request and the arguments of the call that answers it."""

    def run(request, tools=None, **arguments):
        scrubbed = scrub_step(step(request=request, tools=tools, calls=(call("act", **arguments),)))
        return scrubbed.messages[0].text, scrubbed.calls[0].parsed_arguments()

    return run


def test_one_person_has_one_stand_in_in_any_case_and_inside_ids(exchange):
    request, arguments = exchange("MIA LI here, aka mia_li_3668 or miali.", first_name="Mia", last_name="Li")
    first, last = arguments["first_name"], arguments["last_name"]
    assert (first, last) != ("Mia", "Li")
    assert re.fullmatch(
        rf"{first.upper()} {last.upper()} here, aka {first.lower()}_{last.lower()}_\d+ or {(first + last).lower()}\.",
        request,
    )


def test_the_customer_goes_and_the_airport_stays(exchange):
    request, arguments = exchange("I'm Mia. My airport is MIA.", first_name="Mia", origin="MIA")
    assert request == f"I'm {arguments['first_name']}. My airport is MIA."
    assert arguments["first_name"] != "Mia" and arguments["origin"] == "MIA"


def test_a_city_stays_though_a_customer_has_its_name(exchange):
    request, arguments = exchange(
        "Charlotte flies to Charlotte, then San Jose. Jose too.",
        first_name="Charlotte",
        last_name="Jose",
        city="Charlotte",
        destination="San Jose",
    )
    assert request == f"{arguments['first_name']} flies to Charlotte, then San Jose. {arguments['last_name']} too."
    assert arguments["first_name"] != "Charlotte" and arguments["city"] == "Charlotte"


def test_a_name_that_is_a_word_of_grammar_goes_only_where_it_is_the_name(exchange):
    request, arguments = exchange("I will fly on May 20. Ask Will, or will may.", first_name="Will", last_name="May")
    first, last = arguments["first_name"], arguments["last_name"]
    assert request == f"I will fly on May 20. Ask {first}, or {first.lower()} {last.lower()}."


@pytest.mark.parametrize("form", ["%B %-d, %Y", "%-d %b %Y", "%m/%d/%Y", "%d.%m.%Y", "%Y%m%d", "%m/%d/%y"])
@pytest.mark.parametrize("born", [date(1990, 4, 5), date(1961, 11, 28)])
def test_a_date_of_birth_agrees_across_formats(exchange, form, born):
    request, arguments = exchange(f"It is {born:{form}}.", dob=str(born))
    new = date.fromisoformat(arguments["dob"])
    assert new != born and new.year == born.year
    assert request == f"It is {new:{form}}."


@pytest.mark.parametrize(
    ("said", "argument"),
    [("(415) 867-5309", "+14158675309"), ("020 7946 0958", "+442079460958"), ("415 867 5309", 4158675309)],
)
def test_a_phone_number_agrees_across_formats(exchange, said, argument):
    request, arguments = exchange(f"Use {said}", phone=argument)
    assert arguments["phone"] != argument and type(arguments["phone"]) is type(argument)
    assert str(arguments["phone"]).endswith(re.sub(r"\D", "", request).lstrip("0"))


def test_pieces_of_an_identifier_stay_grounded(exchange):
    request, arguments = exchange(
        "I'm at 742 Evergreen Terrace, phone 415-867-5309, mail kim@acme.org.",
        street="Evergreen Terrace",
        number=742,
        area_code="415",
        domain="acme.org",
        short="742 Evergreen",
    )
    assert not re.search("742|Evergreen|415|acme", request)
    assert all(str(value) in request for value in arguments.values())


@pytest.mark.parametrize("said", ["card 5425 2334 3010 9903", "account number 83929903"])
def test_the_last_four_digits_go_with_their_number_and_an_amount_stays(exchange, said):
    request, arguments = exchange(f"Use {said}, ending in 9903 (****9903), for $9903.", last4=9903, amount=9903)
    new = str(arguments["last4"])
    assert new != "9903" and arguments["amount"] == 9903
    assert request.endswith(f"{new}, ending in {new} (****{new}), for $9903.")


def test_a_measure_stays_though_it_equals_a_postcode(scrub_step):
    (scrubbed,) = scrub_step(step(calls=(call("act", result='{"grams": 1204}', zip=1204),))).calls
    assert scrubbed.parsed_arguments()["zip"] != 1204 and scrubbed.result.content == '{"grams": 1204}'


@pytest.mark.parametrize(
    ("question", "lead_in", "value"),
    [
        ("Can I get the phone number on the account?", "sure its ", "6045550199"),
        ("Who am I speaking with?", "", "tariq"),
    ],
)
def test_a_brief_answer_may_have_a_lead_in(scrub_step, question, lead_in, value):
    messages = [{"role": "assistant", "content": question}, {"role": "user", "content": lead_in + value}]
    answer = scrub_step(step(messages=messages)).messages[1].text
    assert answer.startswith(lead_in) and value not in answer


def test_a_postcode_goes_from_a_place_but_not_from_a_price(exchange):
    request, arguments = exchange("Weather in zip code 30022", location="30022", price=30022)
    assert request == f"Weather in zip code {arguments['location']}"
    assert arguments["location"] != "30022" and arguments["price"] == 30022


def test_a_brief_answer_is_read_with_its_question(scrub_step):
    messages = [
        {"role": "assistant", "content": "What is your date of birth?"},
        {"role": "user", "content": "1988-02-17"},
        {"role": "assistant", "content": "Which day do you travel?"},
        {"role": "user", "content": "2025-02-18"},
    ]
    scrubbed = to_json_list(scrub_step(step(messages=messages)).messages)
    assert scrubbed[1] != messages[1] and scrubbed[3] == messages[3]


@pytest.mark.parametrize(
    ("name", "schema", "value"),
    [
        ("customer_id", {"type": "string", "pattern": r"^ACME-7\d{4}$"}, "ACME-71234"),
        ("email", {"type": "string", "pattern": r"@acme\.com$"}, "kim.lee@acme.com"),
        ("email", {"type": "string", "maxLength": 12}, "kim@acme.com"),
        ("user_id", {"type": "integer", "minimum": 50000, "maximum": 50999}, 50123),
        ("ssn", {"type": "string", "pattern": r"^[0-8]\d\d-\d\d-\d{4}$"}, "536-90-4399"),
        ("zip", {"type": "string", "pattern": r"^9\d{4}$"}, "78750"),
    ],
)
def test_a_call_is_as_valid_as_it_was(exchange, name, schema, value):
    offered = Tool.from_json(tool("act", **{name: schema}))
    request, arguments = exchange(f"It is {value}", [offered], **{name: value})
    assert arguments[name] != value and request == f"It is {arguments[name]}"
    assert len(violations(offered, arguments)) == len(violations(offered, {name: value}))


def test_enums_and_the_names_in_a_schema_stay_and_examples_follow_their_arguments(scrub_step):
    offered = tool(
        "get_price",
        price="number",
        voice={"type": "string", "enum": ["Emma Stone", "Brian"]},
        user_id={"type": "string", "description": "Such as 'sara_doe_496'."},
    )
    calls = (call("get_price", price=3, voice="Emma Stone", user_id="sara_doe_496", last_name="Price"),)
    scrubbed = scrub_step(step(request="Use get_price with Emma Stone.", tools=[offered], calls=calls))
    arguments = scrubbed.calls[0].parsed_arguments()
    assert scrubbed.messages[0].text == "Use get_price with Emma Stone."
    assert arguments["voice"] == "Emma Stone" and arguments["price"] == 3 and arguments["last_name"] != "Price"
    assert arguments["user_id"] != "sara_doe_496"
    assert json.dumps(scrubbed.tools[0].json) == json.dumps(offered).replace("sara_doe_496", arguments["user_id"])


def test_stand_ins_come_from_reserved_ranges_and_pass_checksums(exchange):
    _, new = exchange(
        "",
        email="a.b@gmail.com",
        ip="84.12.200.7",
        phone="415-867-5309",
        ssn="536-90-4399",
        card_number="4111111111111111",
        iban="DE89370400440532013000",
    )
    assert new["email"].endswith(".example") and not ipaddress.ip_address(new["ip"]).is_global
    assert "-555-01" in new["phone"] and new["ssn"].startswith("9")
    assert new["card_number"] != "4111111111111111" and passes_luhn(new["card_number"])
    assert new["iban"] != "DE89370400440532013000" and int(f"{new['iban'][4:]}1314{new['iban'][2:4]}") % 97 == 1


def test_a_stand_in_is_never_a_value_of_the_conversation(exchange):
    usual = exchange("", first_name="Mia")[1]["first_name"]
    assert exchange("Hello again.", first_name="Mia")[1]["first_name"] == usual
    assert exchange("", first_name="Mia", product=usual)[1]["first_name"] not in (usual, "Mia")


def test_another_key_gives_other_stand_ins(scrub):
    text = "Write to Ingrid Halvorsen."
    assert Scrubber(Key(b"x" * 32), PrivacySettings(), name_model()).texts([text])[0][0] not in (text, scrub(text))


def test_every_field_of_a_step_is_scrubbed_and_the_names_of_things_survive(scrub_step):
    parts = [
        {"type": "text", "text": "My name is Claude Moreau, account u-77120."},
        {"type": "image_url", "image_url": {"url": "data:image/png;base64,UElYRUxT"}},
    ]
    raw = step(
        messages=[{"role": "user", "name": "cmoreau", "content": parts}],
        text="Thanks, Claude.",
        calls=(call("act", result="Traceback: no row for moreau", is_error=True),),
        metadata={"claude@moreau.fr": {"client_ip": "84.12.200.7"}},
        user_id="u-77120",
        model="claude-sonnet",
        service="moreau-support",
        prompt_version="1.2.3.4",
        source_id="claude-1",
    )
    names = {name: getattr(raw, name) for name in ("model", "service", "prompt_version", "source_id")}
    scrubbed = scrub_step(raw)
    assert {name: getattr(scrubbed, name) for name in names} == names
    assert not re.search("(?i)claude|moreau|77120|84.12|UElY", repr(replace(scrubbed, **dict.fromkeys(names))))
    assert "moreau" not in scrub_step(replace(raw, source_id="claude@moreau.fr")).source_id
    assert "moreau" not in scrub_step(replace(raw, agent="Helper of claude@moreau.fr")).agent


def test_results_do_not_depend_on_batching():
    requests = [
        "Ask Ingrid Halvorsen.",
        "Ingrid flies to Lincoln.",
        "hi, this is tomasz wieczorek",
        "Call 415-867-5309",
    ]
    conversations = [[step(f"step-{number}", request)] for number, request in enumerate(requests)]
    together, apart = (Scrubber(Key(b"x" * 32), PrivacySettings(), name_model()) for _ in range(2))
    assert together.conversations(conversations, {}) == [apart.conversations([one], {})[0] for one in conversations]


@settings(max_examples=25)
@given(st.sets(st.from_regex(r"[B-D][a-z]{1,2}", fullmatch=True), min_size=2, max_size=60))
def test_two_people_never_share_a_stand_in(exchange, names):
    new = exchange("", first_names=sorted(names))[1]["first_names"]
    assert len(set(new)) == len(names)


KEYS = st.sampled_from(["first_name", "email", "phone", "dob", "zip", "password", "user_id", "address", "iban", "note"])
SCALARS = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(max_size=12)
SAMPLES = st.sampled_from(["Zoë O'Neil", "a@b.co", "1990-04-05", 12051990, 4158675309, '{"cvv": 123}', "12 Elm St\n"])
VALUES = st.recursive(
    SCALARS | SAMPLES, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=4)
)


def shape(value):
    if isinstance(value, dict):
        return {key: shape(item) for key, item in value.items()}
    return [shape(item) for item in value] if isinstance(value, list) else type(value)


@given(st.dictionaries(KEYS, VALUES, min_size=1), st.booleans())
def test_json_keeps_its_shape_and_types(scrub, value, is_ascii):
    assert shape(json.loads(scrub(json.dumps(value, ensure_ascii=is_ascii)))) == shape(value)


@given(st.text("{}[]()\"'\\:=, \nab1\ud83d", max_size=30), st.text("{}[]()\"':=, \nab1", max_size=30))
def test_an_email_goes_whatever_surrounds_it(scrubber, before, after):
    text = f"{before} ravi.k@acme.org {after}"
    ((scrubbed, spans),) = scrubber.texts([text])
    assert "ravi" not in scrubbed and "ravi.k@acme.org" in [text[span.start : span.end] for span in spans]


GET_BILL = tool("get_bill", "Get a bill. Bill ids start with B.", bill_id="string")


def test_a_heading_in_the_instructions_is_not_a_name(scrub_step):
    messages = [
        {"role": "system", "content": "You serve a phone company.\n\n### Bill\nEach bill has a total."},
        {"role": "user", "content": "I want to pay my bill."},
    ]
    assert scrub_step(step(messages=messages, tools=[GET_BILL], calls=())).messages == parse_messages(messages)


def test_a_tool_keeps_its_own_word_when_the_customer_bears_it(scrub_step):
    scrubbed = scrub_step(step(request="My name is Bill Okafor.", tools=[GET_BILL], calls=()))
    assert "Bill" not in scrubbed.messages[0].text
    assert scrubbed.tools[0].description.startswith("Get a bill.")


@pytest.mark.parametrize("request_", ["Which are left?", "My name is Kit Harper."])
def test_a_key_keeps_a_word_that_is_also_a_name(scrub_step, request_):
    result = json.dumps({"options": {"skin tone": "dark", "kit size": "basic"}})
    reply = "Dark Skin Tone, Professional Kit Size, Brand C\n- Kit Size: Basic"
    new = scrub_step(step(request=request_, text=reply, calls=(call("find", result=result),)))
    assert new.calls[0].result.content == result
    assert "Kit" not in new.messages[-1].text and (new.text == reply or "Kit" in request_)
