import json
import re
from pathlib import Path

import pytest

from flywheel.privacy import addresses, announced_names

HERE = Path(__file__).parent
AGENT_STRINGS = [json.loads(line) for line in (HERE / "agent_strings.jsonl").read_text().splitlines()]


@pytest.mark.parametrize("row", AGENT_STRINGS, ids=lambda row: row["id"])
def test_agent_strings(scrub, row):
    text = scrub(row["text"])
    assert [value for value in row["must_go"] if value in text] == []
    assert [value for value in row["must_stay"] if value not in text] == []


@pytest.mark.parametrize(
    ("template", "value", "kind"),
    [
        ("I spoke to {} about it.", "Ingrid Halvorsen", "PERSON"),
        ("can you ask {} to sign", "tomasz wieczorek", "PERSON"),
        ("TICKET FOR {} PLEASE", "JOHN OKAFOR", "PERSON"),
        ("Меня зовут {}, помогите", "Ирина Соколова", "PERSON"),
        ("你好，我叫{}，请帮我", "王小明", "PERSON"),
        ("hey its {}, my order never came", "oluwaseun", "PERSON"),
        ("im {} and i need a refund", "dmitri volkov", "PERSON"),
        ("pls add my wife {} to the plan", "nkechi", "PERSON"),
        ("can u transfer 200 to {}", "farah haddad", "PERSON"),
        ("{} here, my sim is dead", "zsofia", "PERSON"),
        ("thanks, {}", "siobhan", "PERSON"),
        ("order 88213, {}", "14 bis rue des Lilas", "STREET_ADDRESS"),
        ("it's {}, paris", "12 rue victor hugo", "STREET_ADDRESS"),
        ("my postcode is {}", "sw1a 2aa", "POSTCODE"),
        ("Nací el {}.", "3 de marzo de 1984", "DATE_OF_BIRTH"),
        ("my dob is {}", "3 march 84", "DATE_OF_BIRTH"),
        ("Patient(dob=datetime.date({}), seen=datetime.date(2024, 1, 2))", "1982, 7, 19", "DATE_OF_BIRTH"),
        ("my iban is {}", "gb29 nwbk 6016 1331 9268 19", "IBAN_CODE"),
        ("pay into account {}", "83920174", "BANK_NUMBER"),
        ("my passport is {}", "c01x00t47", "GOVERNMENT_ID"),
        ("the code you texted me is {}", "482913", "SECRET"),
        ("last 4 of my social is {}", "4399", "SECRET"),
        ("ping @{} about it", "kvarga", "USER_ID"),
        ("call {}", "+33\u00a06\u00a012\u202f34\u00a056\u00a078", "PHONE_NUMBER"),
        ("It is {}.", "415\u2011867\u20115309", "PHONE_NUMBER"),
        ("I spoke to {} today", "Zoe\u0308 Mu\u0308ller", "PERSON"),
        ("INFO user={} status=200", "bkowal", "USER_ID"),
        ("Write to {}.", "ravi@acme.internal", "EMAIL_ADDRESS"),
        ("GET /users?q={}&page=2", "ravi%40acme.org", "EMAIL_ADDRESS"),
        ("Try {} tonight", "+44 20 7946 0958", "PHONE_NUMBER"),
        ("my mobile is {}", "0171 2345678", "PHONE_NUMBER"),
        ("I live at {} in London", "221B Baker Street", "STREET_ADDRESS"),
        ("ship it to {}, thanks", "48 larkspur lane", "STREET_ADDRESS"),
        ("Ich wohne in der {}.", "Lindenstraße 12", "STREET_ADDRESS"),
        ("my zip code is {}", "78750", "POSTCODE"),
        ("I was born on {}.", "March 3rd, 1987", "DATE_OF_BIRTH"),
        ("Use {} instead", "5555-5555-5555-4444", "CREDIT_CARD"),
        ("Pay into {} today", "DE89 3704 0044 0532 0130 00", "IBAN_CODE"),
        ("The routing number is {}.", "021000021", "BANK_NUMBER"),
        ("passport number {}", "X4471902", "GOVERNMENT_ID"),
        ("blocked from {} again", "84.12.200.7", "IP_ADDRESS"),
        ("blocked from {} again", "2a02:6b8::feed:ff", "IP_ADDRESS"),
        ("my password is {}", "Tr0ub4dor&3", "SECRET"),
        ("postgres://app:{}@db.internal/shop", "s3cretpass", "SECRET"),
        ("export STRIPE_API_KEY={}", "9f8e7d6c5b4a", "SECRET"),
        ('File "/Users/{}/app.py", line 3', "kwabena", "USER_ID"),
    ],
)
def test_an_identifier_is_found_with_its_type_and_place(scrubber, template, value, kind):
    ((text, spans),) = scrubber.texts([template.format(value)])
    before, after = template.split("{}")
    assert [span[:3] for span in spans] == [(len(before), len(before) + len(value), kind)]
    assert value not in text and text.startswith(before) and text.endswith(after)


@pytest.mark.parametrize(
    "text",
    [
        "Refund $1,249.99 on order 4111111111111111 by 2025-03-14, please.",
        "Fly from New York to San Francisco on May 20 in basic economy.",
        "Version 10.2.0.1 listens on 127.0.0.1:8080.",
        "I will pay the overdue bill, and my password is not working.",
        "Apakah produk ini masih tersedia dalam warna merah?",
        '{"tracking_number": "415-555-0132", "email": "unknown", "created": 4111111111111111}',
        "I am vegan, i'm offline, and I'm overdrawn. Pay $50 to Comcast.",
        "I called on 20240314 about ref 0049 2211 8890 and firmware 4.2.1.7. Move to Tier 2.",
        "meet me @ starbucks",
        "The licence renews for 25000 seats.",
        "Password: at least 8 characters\nLogin: failed\nStreet address: please provide it",
        "| Name | Price |\n|--|--|\n| Tiffany Lamp | 80 |",
        "<item><name>Rose Lamp</name><price>3</price></item>",
        "\tat com.acme.Jackson.parse(Jackson.java:42)",
        '{"maskedPan": null, "driver": "postgres", "street": "Main"}',
        '{"full_name": "premium savings account"}',
        '{"token": "Ethereum", "max_tokens": 4096}',
        '{"name": "Tiffany Lamp", "price": 80.5, "address": "0x52908400098527886E0F7030069857D2E4169EE7"}',
    ],
)
def test_business_text_stays(scrub, text):
    assert scrub(text) == text


@pytest.mark.parametrize(
    "text",
    [
        json.dumps({"body": json.dumps({"user": json.dumps({"last_name": "Table", "n": 1})})}),
        "Customer(id=7, last_name='Table', active=True)",
        "KeyError in {'rows': [{'surname': 'Table', 'note': \"it's late\"}]} at line 3",
        '{"ok": true, "lastName": "Table", "items": [{"sku": "A',
        '{"last_name": "T\\u0061ble"}',
        json.dumps("Dear\nMr Table"),
        '{"guests": {"Mr Table": 2}}',
    ],
)
def test_structure_is_read_by_its_leaves_and_left_as_it_was(scrub, text):
    before, _, after = text.replace("T\\u0061ble", "Table").partition("Table")
    scrubbed = scrub(text)
    assert scrubbed.startswith(before) and scrubbed.endswith(after)
    assert (name := scrubbed[len(before) : -len(after)]).istitle() and len(name) == 5 and name != "Table"


@pytest.mark.parametrize(
    ("text", "gone", "kept"),
    [
        (
            "| Name | DOB | Account No | Due |\n|--|--|--|--|\n| Bo Park | 02/11/1990 | 10293847 | 2025-02-12 |",
            ["Park", "02/11/1990", "10293847"],
            ["| Name | DOB | Account No | Due |\n|--|--|--|--|\n", " | 2025-02-12 |"],
        ),
        ("| Phone | 6045550199 |\n| Order | 60455501 |", ["6045550199"], ["| Order | 60455501 |"]),
        (
            'plan,name,mobile\r\n"Gold, yearly",hana sato,9055550111',
            ["hana", "sato", "9055550111"],
            ['"Gold, yearly",'],
        ),
        ("<lastName>Green</lastName><password>letmein</password>", ["Green", "letmein"], ["</lastName><password>"]),
        ("- **Address:** Rose Cottage, Mill Lane, Leeds\nPassword: sunshine", ["Rose", "Mill", "sunshine"], ["Leeds"]),
        (
            "/v1?last_name=Gu%C3%A9rin%20Ortega&phone=%2B34612345678&address=12+Elm+Street&q=red+shoes",
            ["Gu%C3", "Ortega", "612345678", "Elm"],
            ["&phone=%2B34", "+Street&q=red+shoes"],
        ),
        ('{"telecom": [{"system": "phone", "value": "5035550144"}]}', ["5035550144"], ['"system": "phone"']),
        (
            '{"phone2": 6045550125, "street": "Kurfürstendamm", "user": "jokoro"}',
            ["0125", "damm", "jokoro"],
            ["phone2"],
        ),
        ("27 marchmont road, edinburgh eh9 1hy", ["marchmont", "eh9"], ["edinburgh"]),
        ("Am Alten Hafen 7, 27568 Bremerhaven", ["Hafen", "27568"], ["Bremerhaven"]),
        ("〒150-0002 東京都渋谷区渋谷2丁目21-1", ["150-0002", "2丁目21-1"], ["東京都"]),
        ("Born 12 March 1979 14 Larkspur Lane", ["12 March", "Larkspur"], ["1979"]),
    ],
)
def test_keys_in_markup_and_layouts_of_addresses_are_read(scrub, text, gone, kept):
    scrubbed = scrub(text)
    assert [value for value in gone if value in scrubbed] == []
    assert [value for value in kept if value not in scrubbed] == []


def test_a_name_that_runs_into_an_address_is_still_found(scrub):
    text = scrub("Mrs. Barbara Yudina Apt. 675")
    assert "Barbara" not in text and "Yudina" not in text and "675" not in text


def test_the_quick_tests_hide_nothing_that_their_patterns_find(scrubber, monkeypatch):
    lines = [line for name in ("languages.txt", "shapes.jsonl") for line in (HERE / name).read_text().splitlines()]
    lines += [
        *("My first name was Ada", "**Your name**: Ada", "Surname: Ada", "Nombre : Ada", "mon nom est Ada", "Mx Ada"),
        *("mein name ist Ada", "Efternamn: Ada", "jeg hedder Ada", "Prof. Ada", "Mme Ada", "me chamo Ada"),
        *("hey there, it's zorvan", "hello this is zorvan", "i am zorvan kelt", "c/o zorvan", "my son, zorvan"),
        *("pay $20 to zorvan kelt", "TODO(zorvan)", "zorvan here.", "zorvan.kelt77", "the nurse, zorvan"),
        *("located at 12 Zorvan", "moved to Zorvan 12, Kelt", "Zorvan 12, 12345 Kelt", "P.O. Box 12", "Apt 12"),
        *("USS Zorvan FPO AP 12345", "Zorvanstraat 12", "address is Zorvan 12", "12 zorvan dr, kelt ca"),
    ]

    def found():
        names = scrubber._detector.names
        return [[*addresses.find_addresses(line), *announced_names.announced_names(names, line)] for line in lines]

    gated = found()
    for name in ("_MAY_INTRODUCE", "_MAY_HINT", "_MAY_BE_COMPOUND"):
        monkeypatch.setattr(announced_names, name, re.compile(""))
    monkeypatch.setattr(addresses, "_TELLING_PHRASE", re.compile(""))
    assert gated == found()


def test_a_sentence_is_read_only_if_a_phrase_of_it_could_be_a_person(scrubber, monkeypatch):
    model, read = scrubber._detector.names.model, []
    score = model.score
    monkeypatch.setattr(model, "score", lambda texts, threads: read.extend(texts) or score(texts, threads))
    texts = ["We fly from Lisbon to Frankfurt.", "Is Lisbon far from Frankfurt?", "I gave it to Niskanen in Lisbon."]
    assert "Niskanen" not in scrubber.texts(texts)[2][0]
    assert [text for text in read if text in texts] == texts[2:] and read.count("Lisbon said") == 1
