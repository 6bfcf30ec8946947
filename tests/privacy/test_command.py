import json

import pytest

from flywheel.export.steps import exported_steps
from tests.builders import GET_ORDER, configured, write_lines


@pytest.fixture
def preview(cli, tmp_path):
    def run(*rows):
        outcome = cli("scrub", write_lines(tmp_path / "rows.jsonl", rows))
        return outcome, [json.loads(line) for line in outcome.out.splitlines()]

    return run


def chat_row(name, result):
    function = {"name": name, "arguments": "{}"}
    messages = [
        {"role": "assistant", "content": None, "tool_calls": [{"id": "1", "type": "function", "function": function}]},
        {"role": "tool", "tool_call_id": "1", "content": json.dumps(result)},
    ]
    return {"id": 7, "model": "m", "messages": messages, "tools": [GET_ORDER]}


def result_of(row):
    return json.loads(row["messages"][1]["content"])


def test_rows_keep_their_form_and_nothing_is_stored(preview, workspace):
    chat = chat_row("get_order", {"email": "ravi@acme.org"}) | {"owner": "ravi@acme.org"}
    outcome, (row, text) = preview(chat, {"id": "t", "text": "😀 ravi@acme.org"})
    email = result_of(row)["email"]
    assert outcome.code == 0 and "acme" not in email
    assert row == json.loads(json.dumps(chat).replace("ravi@acme.org", email))
    assert text == {"id": "t", "text": f"😀 {email}", "spans": [{"start": 2, "end": 15, "type": "EMAIL_ADDRESS"}]}
    assert list(exported_steps(workspace)) == []


@pytest.mark.parametrize("bad", [{"id": "ravi"}, {"text": ["ravi"]}, {"messages": "ravi"}, "ravi"])
def test_a_bad_row_is_named_but_not_quoted_and_the_rest_are_printed(preview, bad):
    outcome, rows = preview(bad, {"id": "t", "text": "fine"})
    assert outcome.code == 2 and "line 1" in outcome.err and "ravi" not in outcome.err
    assert [row["text"] for row in rows] == ["fine"]


def test_rules_keep_or_scrub_a_field_by_tool_and_path(preview, workspace):
    rules = """[privacy]
        fields = [
            {tool = "search_*", path = "books.*.author", action = "keep"},
            {path = "order_id", action = "scrub"},
        ]"""
    configured(workspace, rules)
    result = {"books": [{"author": {"full_name": "Jane Austen"}}], "order_id": "A-1042", "note": "See A-1042."}
    search, other = map(result_of, preview(chat_row("search_books", result), chat_row("get_order", result))[1])
    assert search["books"] == result["books"] != other["books"]
    assert search["order_id"] != "A-1042" and search["note"] == f"See {search['order_id']}."


def test_users_add_their_own_recognizers_and_presidios(preview, workspace):
    settings = r"""[privacy]
        recognizers = [{type = "MEMBER", pattern = 'MBR-(?P<value>\d{8})'}]
        presidio_recognizers = ["InPanRecognizer"]"""
    configured(workspace, settings)
    _, (row,) = preview({"text": "MBR-20417733 has ABCPD1234E"})
    assert [span["type"] for span in row["spans"]] == ["MEMBER", "IN_PAN"]
    assert row["text"].startswith("MBR-") and "20417733" not in row["text"] and "ABCPD1234E" not in row["text"]


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ('recognizers = [{type = "X", pattern = "("}]', "not a regular expression"),
        ('presidio_recognizers = ["Nothing"]', "no pattern recognizer named Nothing"),
        ('presidio_recognizers = ["gone.yaml"]', "gone.yaml cannot be loaded"),
        ('presidio_recognizers = ["os:sep"]', "holds no Presidio recognizer"),
    ],
)
def test_a_bad_setting_is_explained(preview, workspace, setting, message):
    workspace.settings_path.write_text(f"[privacy]\n{setting}")
    outcome, rows = preview({"text": "hello"})
    assert outcome.code == 2 and message in outcome.err and rows == []


def test_the_language_setting_does_not_turn_the_default_models_off(preview, workspace):
    configured(workspace, '[privacy]\nlanguage = "de"')
    assert "Schneider" not in preview({"text": "Bitte an Anna Schneider senden."})[1][0]["text"]


RECOGNIZERS = r"""
recognizers:
  - name: Members
    supported_entity: MEMBER
    patterns: [{name: digits, regex: '\bK\d{6}\b', score: 0.1}]
    supported_languages: [{language: de, context: [mitglied]}, {language: en, context: [member]}]
"""
MODULE = """
from presidio_analyzer import PatternRecognizer
def codenames():
    return PatternRecognizer("CODENAME", deny_list=["bluefin"], supported_language="fr")
"""


def test_a_users_own_presidio_recognizers_run_with_their_context_words(preview, workspace, tmp_path, monkeypatch):
    (workspace.home / "recognizers.yaml").write_text(RECOGNIZERS)
    (tmp_path / "our_recognizers.py").write_text(MODULE)
    monkeypatch.syspath_prepend(tmp_path)
    configured(workspace, '[privacy]\npresidio_recognizers = ["recognizers.yaml", "our_recognizers:codenames"]')
    texts = [
        "Mitgliedsnummer K204177",
        "member K204177",
        '{"member_ref_text": "K204177"}',
        "shelf K204177",
        "a bluefin",
    ]
    _, rows = preview(*({"text": text} for text in texts))
    assert [[span["type"] for span in row["spans"]] for row in rows] == [*[["MEMBER"]] * 3, [], ["CODENAME"]]
