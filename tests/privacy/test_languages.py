import json
import random
import re
import subprocess
import sys
import unicodedata
from pathlib import Path

import pytest

from flywheel.intake.doctor import diagnose
from flywheel.privacy.tokens import TOKEN, Index, fold
from flywheel.privacy.vault import Entry
from flywheel.spans.chat_rows import steps_of_row
from tests.builders import call, step, write_lines, write_steps
from tests.privacy.conftest import KEY

HERE = Path(__file__).parent
SAMPLES = [line.split(" ", 1) for line in (HERE / "languages.txt").read_text().splitlines()[1:]]
RELEASED = [json.loads(line) for line in (HERE.parent / "released/f200524/vaults.jsonl").read_text().splitlines()]


def marked(scrubber, text):
    """The text with brackets round what is replaced, and no others."""
    text = re.sub(r"[\[\]]", "", text)
    for span in reversed(scrubber.texts([text])[0][1]):
        text = f"{text[: span.start]}[{text[span.start : span.end]}]{text[span.end :]}"
    return text


def scripts_of(text):
    return [unicodedata.name(char).split()[0] if char.isalpha() else char.isdigit() or char for char in text]


@pytest.mark.parametrize("language", "de fr es pt it nl sv pl tr ru ko zh ja".split())
def test_identifiers_go_and_the_rest_stays_with_no_setting(scrubber, language):
    texts = [text for code, text in SAMPLES if code == language]
    assert len([text for text in texts if marked(scrubber, text) != text]) <= len(texts) // 4


@pytest.mark.parametrize(
    "text",
    [
        "Ask [Peter Jones] about it.",
        "Tell [Mark] that it came.",
        "Escalate [Peter Jones] to billing.",
        "PLEASE SEND THE REFUND TO [PRIYA RAMAN] TODAY",
        "follow up with [jasmijn de roos] in a couple of months.",
        "Please ask [王小明] about it, or [Peter Jones].",
        "It came broken. Bitte schreiben Sie an [Henrike Vogelsang]. Thanks.",
        "I think my pin was either [7402] or [3941].",
        "Nobody is answering at [78 651 450].",
        "My account was charged 12500000 credits for order 84318931431.",
        "Die Rechnung 2024 1187 33 ist am 12.03.2024 gekommen.",
        "Book the Plaza Hotel in Boston for 3 nights.",
        "Mon mot de passe actuel c'est [azerty123], merci.",
        "Mein Passwort lautet [Sommer2021] und gilt nicht mehr.",
        "La mia password è [Gatto#77x].",
        "Мой пароль [Zima2024], и он не подходит.",
        "Moje hasło to [Kotek123].",
        "Le mot de passe est incorrect.",
        "Ik heb mijn wachtwoord 3x verkeerd ingevoerd.",
        "Né le [1er mars 1979] à Toulouse.",
        "Я родилась [15 марта 1988] года.",
        "Jag är född [12 maj 1984].",
        "J'ai payé avec la carte [4970 1012 3456 7890].",
        "Mijn postcode is [3511 AB].",
        "Номер заказа 0123-456789.",
        "Page the cook if the rice is late.",
        "Groetjes, [Joris]",
        "제 이름은 [최지우]예요.",
        "[정하늘] 님의 주문입니다.",
    ],
)
def test_exactly_the_marked_parts_go(scrubber, text):
    assert marked(scrubber, text) == text


@pytest.mark.parametrize(
    ("question", "answer", "value"),
    [
        ("Can you tell me your account number?", "I use a credit union. It's 351531510, I believe.", "351531510"),
        (
            "And your PIN?",
            "0314. What a lovely day it is outside, I cannot wait to get out of this office today.",
            "0314",
        ),
        ("May I have your name?", "it's mark", "mark"),
        ("What was the name of your first pet?", "Nemo", "Nemo"),
        ("Quelle est votre date de naissance ?", "le 12/04/1981", "12/04/1981"),
        ("생년월일을 알려주세요.", "1988.02.19", "1988.02.19"),
        ("Et votre mot de passe ?", "Tournesol42", "Tournesol42"),
        ("Please give me your date of birth and your password.", "05/25/1970 and Tiger123", "05/25/1970"),
        ("Please give me your date of birth and your password.", "05/25/1970 and Tiger123", "Tiger123"),
        ("Wat is uw postcode en huisnummer?", "2513 AA 14", "2513 AA"),
        ("Ваш адрес?", "Ленина 12, кв 4", "Ленина"),
        ("Wie lautet Ihre Telefonnummer?", "Das ist die 15123456789.", "15123456789"),
    ],
)
def test_a_question_shows_what_its_answer_is(scrub_step, question, answer, value):
    messages = [{"role": "assistant", "content": question}, {"role": "user", "content": answer}]
    new = scrub_step(step(messages=messages)).messages[1].text
    assert value not in new and len(new) == len(answer)


@pytest.mark.parametrize(
    ("question", "answer"),
    [
        ("I need your date of birth and your password.", "First move my flight to 05/25/2025."),
        ("When is the birthday party?", "05/25/2025"),
        ("Your password is reset. Anything else?", "Yes, cancel ZFA04Y."),
        ("Quel est votre code postal ?", "Je cherche la commande 48213."),
    ],
)
def test_a_reply_about_something_else_stays(scrub_step, question, answer):
    messages = [{"role": "assistant", "content": question}, {"role": "user", "content": answer}]
    assert scrub_step(step(messages=messages)).messages[1].text == answer


@pytest.mark.parametrize(
    "name", ["Ирина Соколова", "Ελένη Νικολάου", "김민수", "山田太郎", "ジョン・スミス", "خالد حسن"]
)
def test_a_stand_in_keeps_the_script_and_the_form(scrub_step, name):
    new = json.loads(scrub_step(step(calls=(call("find", full_name=name),))).calls[0].arguments)["full_name"]
    assert new != name and scripts_of(new) == scripts_of(name) and new.istitle() == name.istitle()


@pytest.mark.parametrize(
    ("request_", "family", "given"),
    [("山田太郎と申します。", "山田", "太郎"), ("저는 남궁민수입니다.", "남궁", "민수")],
)
def test_the_parts_of_an_unspaced_name_still_make_up_the_whole(scrub_step, request_, family, given):
    new = scrub_step(step(request=request_, calls=(call("find", last_name=family, first_name=given),)))
    parts = json.loads(new.calls[0].arguments)
    assert parts["last_name"] != family and parts["last_name"] + parts["first_name"] in new.messages[0].text


@pytest.mark.parametrize("old", RELEASED, ids=lambda old: old["id"])
def test_what_f200524_scrubbed_in_other_languages_keeps_its_stand_ins(scrubber, old):
    turn = [{"role": "user", "content": old["raw"]}, {"role": "assistant", "content": "OK"}]
    entries = [Entry(bytes.fromhex(digest), bytes.fromhex(head), *rest) for digest, head, *rest in old["vault"]]
    steps = steps_of_row({"id": old["id"], "messages": turn * 2}, "row")
    (result,) = scrubber.conversations([steps], {KEY.pseudonym("conversation", steps[0].conversation_id): entries})
    assert [message.text for message in result.steps[-1].messages[::2]] == [old["scrubbed"]] * 2


@pytest.mark.parametrize(
    "number",
    ["(11) 98765-4321", "138 2468 5679", "159-8765-4321", "+5511 98765-4321", "+4930 1234567", "004930 7654321"],
)
def test_a_phone_number_goes_where_its_first_group_holds_a_prefix(scrub, number):
    new = json.loads(scrub(json.dumps({"phone": number})))["phone"]
    assert new[-9:-4] != number[-9:-4] and new[-4:] != number[-4:]


@pytest.mark.parametrize(
    ("text", "months"),
    [
        ("Ich bin geboren am 3. Mai 1981", "januar februar märz april mai juni juli august september oktober"),
        ("Sono nata il 9 marzo 1992", "gennaio febbraio marzo aprile maggio giugno luglio agosto settembre ottobre"),
    ],
)
def test_a_month_that_two_languages_share_stays_in_its_own(scrub, text, months):
    for year in range(1970, 1980):
        new = scrub(f"{text[:-4]}{year}").split()[-2].lower()
        assert new in months.split() or new in ("november", "dezember", "novembre", "dicembre")


def test_a_word_that_stays_in_a_street_keeps_its_accent(scrub):
    assert re.fullmatch(r"\d allée des (?!Tilleuls)\w+", scrub("3 allée des Tilleuls"))


def test_the_span_of_a_date_in_three_fields_runs_forwards(scrubber):
    text = '{"naissance":{"jour":23,"mois":7,"annee":1984}}'
    assert [text[start:end] for start, end, *_ in scrubber.texts([text])[0][1]] == ['23,"mois":7']


def test_code_keeps_its_words_and_loses_its_people(scrub_step):
    code = (
        "# Written by Oluwaseun Adeyemi\nclass Parser(Base):\n    def run(self, max_len):\n        x = Token(max_len)\n"
    )
    code += "        raise Failure('Expected Token')  # TODO(jennifer) handle Unicode\n"
    new = scrub_step(step(calls=(call("read_file", result=code),))).calls[0].result.content
    changed = {old for old, now in zip(re.findall(r"\w+", code), re.findall(r"\w+", new), strict=True) if old != now}
    assert changed == {"Oluwaseun", "Adeyemi", "jennifer"}


def test_english_loads_nothing_for_other_languages(workspace, tmp_path):
    workspace.settings_path.write_text('[privacy]\nmultilingual_model = "no/such-model"')
    rows = write_lines(tmp_path / "rows.jsonl", [{"text": "Hi, José Núñez here. My kettle from Zürich leaks."}])
    program = (
        f"from flywheel.cli import main; import sys; assert not main(['scrub', {str(rows)!r}]); print(*sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True)
    assert "José" not in done.stdout and not {"py3langid", "presidio_analyzer", "torch"} & set(done.stdout.split())


def test_doctor_names_the_languages_that_are_poorly_covered(workspace):
    texts = {code: text for code, text in SAMPLES if code in ("de", "fi", "th")}
    write_steps(workspace.store, [step(code, text) for code, text in texts.items()])
    report = diagnose(workspace)
    assert "German: 1 of the last 3 conversations.\n" in report
    assert all(f"{name}: 1 of the last 3 conversations, poorly covered." in report for name in ("Finnish", "Thai"))


def test_the_index_finds_every_token_where_it_stands():
    dice = random.Random(0)
    for alphabet in ("abAB01 -_", "aAß é0東ー김 ") * 100:
        text = "".join(dice.choices(alphabet, k=30))
        index, position = Index(text), 0
        for token in TOKEN.finditer(text):
            head = index.bare[position : position + 2]
            assert head in index.heads and (position, token.start(), False) in index.starts(head)
            position += len(fold(token[0]))
            assert index.end_at(position) == token.end()
        assert position == len(index.bare) and index.end_at(position + 1) is None
