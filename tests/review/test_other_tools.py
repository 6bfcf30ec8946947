"""Label Studio's user numbers, and Prodigy's JSONL. benchmarks/label_studio_exchange.py runs the real Label Studio."""

import csv
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from flywheel.review.label_files import read_rows
from flywheel.store.answers import AnswerKey, replace_pulled_digests
from flywheel.store.labels import append_labels, labels_by_people
from tests.builders import step, write_lines
from tests.review.support import conversation, drawn, said, standing, verdicts

FIX = '{"name": "get_order", "arguments": {"order_id": "A-1043"}}'


@pytest.fixture
def queue(workspace):
    return drawn(workspace, [step("a"), step("b"), step("c")])


@pytest.fixture
def load(cli, queue, tmp_path):
    def load(records, *names):
        options = [part for name in names for part in ("--annotator", name)]
        return cli("labels", "import", write_lines(tmp_path / "answers.jsonl", records), *options)

    return load


def votes(workspace):
    with workspace.store.reading() as connection:
        labels = [label for each in labels_by_people(connection).values() for label in each]
    return sorted(f"{label.step_id} {label.author} {label.verdict}" for label in labels)


def studio(user, verdict, step_id="a"):
    time = f"2026-03-01T09:00:0{user}.123456Z"
    return {"step_id": step_id, "verdict": verdict, "annotator": user, "annotation_id": user, "updated_at": time}


def answered(step_id, session, *ticked, answer="accept", **more):
    task = {"meta": {"step_id": step_id}, "accept": list(ticked), "answer": answer, "_timestamp": 1772355600}
    return task | {"_annotator_id": session, "_session_id": session} | more


def test_numbered_users_are_named_once_and_their_answers_follow(queue, load):
    with queue.store.writing() as connection:
        append_labels(connection, [said("a", "ok", "1")])  # as 0.1.0 stored it
    export = [studio(1, "ok"), studio(2, "error")]
    assert "--annotator 1=NAME --annotator 2=NAME" in load(export, "ana").err
    assert votes(queue) == ["a Label Studio user 1 ok", "a Label Studio user 2 error"]

    assert "Annotators: ana, ben." in load(export, "1=ben", "2=ana").err
    load(export, "1=ana", "2=ben")
    assert "NAME" not in load([*export, studio(2, "ok", "b")]).err
    assert votes(queue) == ["a ana ok", "a ben error", "b ben ok"]


def test_naming_a_files_annotator_leaves_a_namesakes_answer_in_argilla_alone(queue, load):
    with queue.store.writing() as connection:
        append_labels(connection, [said("a", "ok", "ben")])
        replace_pulled_digests(connection, {AnswerKey("a", "ben", "vote"): "digest"})
    load([{"step_id": "a", "verdict": "error", "annotator": "Ben"}], "Ben=ben.okoro")
    assert votes(queue) == ["a ben ok", "a ben.okoro error"]


def test_two_people_who_are_each_user_1_of_their_own_label_studio(queue, load):
    assert "which is which" in load([studio(1, "ok")], "ana", "ben").err
    assert "name is empty" in load([studio(1, "ok")], "1= ").err
    load([studio(1, "ok")], "ana")
    load([studio(1, "error")], "ben")
    assert votes(queue) == ["a ana ok", "a ben error"]


def test_an_email_can_be_joined_to_a_name_and_a_spreadsheets_number_is_a_name(queue, load):
    rows = [studio(1, "ok") | {"annotator": {"id": 1, "email": "ana@example.com"}}]
    load([*rows, {"step_id": "b", "verdict": "ok", "annotator": 1042}])
    load(rows, "Ana@example.com=ana")
    assert votes(queue) == ["a ana ok", "b 1042 ok"]


def test_label_studios_tasks_offer_the_taxonomy_and_read_back_unanswered(cli, load):
    tasks = json.loads(cli("review", "export", "--format", "label-studio").out)
    assert "Where is order A-1042?" in tasks[0]["data"]["text"]
    assert "wrong_tool" in [option["value"] for option in tasks[0]["data"]["class_options"]]
    assert "no verdict: 3. Refused: 0" in load(tasks).err


def test_prodigys_tasks_read_back_once_answered(queue, cli, load):
    a, b, c = map(json.loads, cli("review", "export", "--format", "prodigy").out.splitlines())
    assert len({a["text"], b["text"], c["text"]}) == 3
    assert {"ok", "cannot_tell", "wrong_value"} < {option["id"] for option in a["options"]}
    rows = [
        a | answered("a", "round-1-ana", "ok"),
        a | answered("a", "round-1-ana", "cannot_tell", _timestamp=1772355000_000),
        b | answered("b", "round-1-ana", "wrong_value", correction=FIX),
        c | answered("c", "round-1-ben", "ok", answer="ignore"),
        c | answered("c", "round-1-ben"),
    ]
    assert load(rows).code == 0
    assert votes(queue) == ["a ana ok", "b ana error"]
    label = standing(queue)["b"]
    assert (label.classes, label.correction[0].parsed_arguments()) == (("wrong_value",), {"order_id": "A-1043"})

    again = cli("review", "export", "--format", "prodigy", "--answered").out
    assert "stored: 0. Unchanged: 2" in load(map(json.loads, again.splitlines())).err


def test_prodigys_sessions_become_the_people_that_are_known(queue, load):
    load([{"step_id": "a", "verdict": "ok"}], "Ana Maria")
    load([answered("a", "may-ana-maria", "error"), answered("b", "2026-03-01_09-00-00", "ok")], "cy")
    assert votes(queue) == ["a Ana Maria error", "b cy ok"]

    rows = [answered("c", "may-jean-paul", "ok"), answered("c", "may-john-paul", "error")]
    assert "may be one person or two" in load(rows).err
    load(rows, "may-jean-paul=jean", "may-john-paul=john")
    assert votes(queue)[2:] == ["c jean ok", "c john error"]


@pytest.mark.parametrize(
    ("task", "outcome"),
    [
        ({"answer": "accept"}, "ok"),
        ({"answer": "reject"}, "error"),
        ({"answer": "reject", "label": "ERROR"}, "ok"),
        ({"answer": "accept", "label": "wrong_tool"}, "error"),
        ({"answer": "reject", "label": "wrong_tool"}, "None"),
        ({"answer": "reject", "accept": ["wrong_tool"]}, "error"),
        ({"answer": "reject", "accept": []}, "no fault ticked"),
        ({"answer": "accept", "accept": ["ok", "wrong_tool"]}, "contradict"),
        ({"answer": "maybe"}, "accept, reject or ignore"),
    ],
)
def test_what_prodigys_buttons_mean(task, outcome):
    found = []
    found += [str(row.reply.verdict) for row in read_rows([task | {"step_id": "a"}], found.append)]
    assert [outcome in text for text in found] == [True]


KEYS = st.sampled_from(["answer", "accept", "label", "meta", "_timestamp", "_annotator_id", "data", "annotations"])
VALUES = st.recursive(
    st.sampled_from([None, "", "accept", "ok", "-", 1e300, -1, True]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=2),
    max_leaves=3,
)


@given(st.dictionaries(KEYS, VALUES, max_size=4))
def test_any_task_gives_a_row_or_a_refusal(task):
    found = []
    found += read_rows([{"answer": "accept", "meta": {"step_id": "a"}} | task], found.append)
    assert len(found) == 1


@pytest.fixture
def chats(workspace):
    steps = [*conversation(), *conversation("audit", 2)]
    return drawn(workspace, steps, suspects={"chat-2", "audit-1"}, audits={"audit-1", "audit-2"}, whole=True)


def in_label_studio(task, verdict, **more):
    values = {"verdict": {"choices": [verdict]}} | more
    return task | {"annotations": [{"result": [{"from_name": name, "value": v} for name, v in values.items()]}]}


@pytest.mark.parametrize("tool", ["label-studio", "prodigy"])
def test_a_conversation_is_one_task_and_its_answer_labels_each_step(chats, cli, tmp_path, tool):
    printed, typed = cli("review", "export", "--format", tool).out, f"2: {FIX}\n3 (unneeded call): no call"
    if tool == "prodigy":
        chat, audit = map(json.loads, printed.splitlines())
        texts, options = [chat["text"], audit["text"]], [option["id"] for option in chat["options"]]
        ticked = {"accept": ["step 2", "step 3", "wrong_value"], "correction": typed}
        answers = [chat | ticked | {"answer": "accept"}, audit | {"accept": ["ok"], "answer": "accept"}]
    else:
        chat, audit = json.loads(printed)
        texts, options = (
            [chat["data"]["text"], audit["data"]["text"]],
            [o["value"] for o in chat["data"]["step_options"]],
        )
        ticked = {"faulty_steps": {"choices": ["step 2", "step 3"]}, "classes": {"choices": ["wrong_value"]}}
        answers = [in_label_studio(chat, "error", **ticked, correction={"text": [typed]}), in_label_studio(audit, "ok")]
    assert [name for name in options if name.startswith("step")] == ["step 1", "step 2", "step 3"]
    assert [texts[0].count(text) for text in ("And order B-2?", "parcel 1 has", "STEP 3,", "does not occur")] == [1] * 4
    assert "suspected" not in texts[1]

    assert cli("labels", "import", write_lines(tmp_path / "answers.jsonl", answers)).code == 0
    labels = standing(chats)
    assert {name for name, label in labels.items() if label.verdict == "ok"} == {"chat-1", "audit-1", "audit-2"}
    assert (labels["chat-2"].classes, labels["chat-2"].correction[0].name) == (("wrong_value",), "get_order")
    assert (labels["chat-3"].classes, labels["chat-3"].correction) == (("unneeded_call",), ())


@pytest.mark.parametrize(("verdict", "steps"), [("error", ""), ("error", "step 4"), ("error", "0"), ("ok", "step 1")])
def test_a_conversations_answer_that_contradicts_itself_is_refused_whole(chats, cli, tmp_path, verdict, steps):
    (path := tmp_path / "answers.csv").write_text(
        f"step_id,verdict,faulty_steps\nchat-1 chat-2 chat-3,{verdict},{steps}"
    )
    assert "line 2: this is a conversation, with steps 1 to 3" in cli("labels", "import", path).err
    assert verdicts(chats) == {}


def test_a_conversations_rows_in_a_spreadsheet_show_each_message_once(chats, cli):
    printed = cli("review", "export").out.removeprefix("\ufeff")
    rows = list(csv.DictReader(printed.splitlines(keepends=True)))
    assert [(row["step_id"], row["request"], row["conversation"]) for row in rows[:3]] == [
        ("chat-1", "USER: Where is order A-1042?", "chat-1: step 1 of 3"),
        ("chat-2", "USER: And order B-2?", "chat-1: step 2 of 3"),
        ("chat-3", "USER: And order B-3?", "chat-1: step 3 of 3"),
    ]
    assert [printed.count(text) for text in ("And order B-2?", "parcel 1 has", "only when")] == [2] * 3
