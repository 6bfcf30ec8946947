import json
from pathlib import Path

import pytest

from flywheel.privacy.name_model import load_name_model

AGENT_STRINGS = [json.loads(line) for line in Path(__file__).with_name("agent_strings.jsonl").read_text().splitlines()]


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


def test_a_name_that_runs_into_an_address_is_still_found(scrub):
    text = scrub("Mrs. Barbara Yudina Apt. 675")
    assert "Barbara" not in text and "Yudina" not in text and "675" not in text


def test_a_sentences_scores_do_not_depend_on_its_batch():
    model = load_name_model("dslim/distilbert-NER")
    sentences = [f"{name} went to the bank." for name in ("Anna", "Paris", "Nobody", "John", "Rain")]
    assert model.score(sentences, 2) == [model.score([sentence], 1)[0] for sentence in sentences]
