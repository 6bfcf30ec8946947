"""Whole conversations, from the draw to each step's label."""

import json
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from flywheel.core.errors import FlywheelError
from flywheel.review.marks import replies_of, values_of, with_texts
from flywheel.review.reviewer import Reply, open_reviewer
from flywheel.review.sync import Pulled, Pushed, pull, push
from flywheel.store.labels import append_labels
from tests.builders import write_steps
from tests.review.support import conversation, drawn, respond, said, shown, standing, verdicts

WHOLE = "review, conversations"
CLASSES = ("wrong_value", "wrong_tool", "missing_call")
EMAIL = "ottoline.varga@example.org"


def by_first_step(api, queue=WHOLE):
    return {record["metadata"]["steps"][0]: record for record in shown(api, queue).values()}


def test_an_answer_labels_the_steps_that_were_shown_and_no_later_one(workspace, argilla):
    steps = conversation(length=4)
    workspace = drawn(
        workspace,
        [*steps[:3], *conversation("audit", 2)],
        suspects={"chat-2", "audit-1"},
        audits={"audit-1", "audit-2"},
        whole=True,
    )
    assert (push(workspace).sent, push(workspace).sent) == (2, 0)
    chat, audit = (by_first_step(argilla)[name] for name in ("chat-1", "audit-1"))
    assert chat["fields"]["history"].count('class="hints"') == 1
    assert chat["suggestions"] == audit["suggestions"] == []
    assert "hints" not in audit["fields"]["history"] and audit["metadata"].keys() == {"tool", "model", "steps"}

    write_steps(workspace.store, steps[3:])
    assert push(workspace) == Pushed(sent=0, refreshed=1)
    assert "parcel 4" in by_first_step(argilla)["chat-1"]["fields"]["history"]
    respond(argilla, workspace, chat, verdict="ok")
    assert pull(workspace).labels == 3
    assert verdicts(workspace) == {"chat-1": "ok", "chat-2": "ok", "chat-3": "ok"}

    respond(argilla, workspace, chat, verdict="error", faulty_steps=["2"], correction="not JSON")
    assert pull(workspace) == Pulled(labels=1, withdrawn=0, returned=1, sent=1)
    assert [key.partition(":")[0] for key in shown(argilla, "correction")] == ["chat-2"]
    respond(argilla, workspace, chat, status="discarded")
    assert (pull(workspace).withdrawn, verdicts(workspace), push(workspace).sent) == (3, {}, 0)

    # A record stays until all of its steps are answered elsewhere.
    for name, remaining in (("audit-1", 2), ("audit-2", 1)):
        with workspace.store.writing() as connection:
            append_labels(connection, [said(name, "ok")])
        pull(workspace)
        assert len(shown(argilla, WHOLE)) == remaining


def test_a_simulated_reviewer_answers_all_steps_of_a_record_or_none(workspace, argilla):
    workspace = drawn(workspace, conversation(length=2), whole=True)
    push(workspace)
    answers = [said("chat-1", "ok"), said("chat-2", "error", classes=("wrong_tool",), correction=())]
    with pytest.raises(FlywheelError, match="have no answer"):
        open_reviewer(workspace).submit("ana", answers[:1])
    open_reviewer(workspace).submit("ana", answers)
    pull(workspace)
    assert [Reply.of(label) for label in standing(workspace).values()] == list(map(Reply.of, answers))


def test_a_long_conversation_takes_several_records(workspace, argilla):
    workspace = drawn(workspace, conversation(length=62), whole=True)
    assert push(workspace).sent == 2
    respond(argilla, workspace, by_first_step(argilla)["chat-61"], verdict="error", faulty_steps=["2", "3"])
    pull(workspace)
    assert verdicts(workspace) == {"chat-61": "ok", "chat-62": "error"}


def test_scrubbing_and_erasure_reach_a_conversations_record(workspace, argilla, cli):
    workspace = drawn(workspace, [*conversation(request=f"Write to {EMAIL}"), *conversation("other")], whole=True)
    push(workspace)
    right = json.dumps({"name": "get_order", "arguments": {"order_id": EMAIL}})
    typed = {"correction": f"ask {EMAIL}\n1: {EMAIL}\n2 (wrong value): {right}", "note": f"Missed: {EMAIL}"}
    marks = {"verdict": "error", "faulty_steps": ["2"], "missed_steps": ["3"]}
    respond(argilla, workspace, by_first_step(argilla)["chat-1"], **marks, **typed)
    assert pull(workspace).labels == 3

    assert "ottoline" not in json.dumps(shown(argilla, WHOLE)) + repr(standing(workspace))
    [response] = by_first_step(argilla)["chat-1"]["responses"]
    assert {name: response["values"][name]["value"] for name in marks} == marks
    label = standing(workspace)["chat-2"]
    assert label.classes == ("wrong_value",) and "@" in label.correction[0].arguments
    assert pull(workspace) == Pulled(0, 0, 0, 0)

    assert json.loads(cli("erase", "--conversation", "chat", "--json").out)["review_records"] == 1
    assert list(by_first_step(argilla)) == ["other-1"]


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ({"verdict": "cannot_tell"}, ["cannot_tell", "cannot_tell"]),
        ({"verdict": "error"}, ["cannot_tell", "cannot_tell"]),
        ({"verdict": "error", "faulty_steps": ["9"]}, ["cannot_tell", "cannot_tell"]),
        ({"verdict": "ok", "faulty_steps": ["2"]}, ["ok", "error"]),
        ({"verdict": "ok", "unsure_steps": ["1"]}, ["cannot_tell", "ok"]),
    ],
)
def test_an_unclear_answer_passes_no_doubtful_step(values, expected):
    assert [reply.verdict for reply in replies_of(values, 2, CLASSES)] == expected


def test_a_call_with_no_number_is_not_guessed_onto_one_of_several_steps():
    values = {"verdict": "error", "faulty_steps": ["1", "2"], "correction": "no call"}
    assert {(reply.correction, reply.note) for reply in replies_of(values, 2, CLASSES)} == {(None, "no call")}
    assert replies_of(values | {"faulty_steps": ["2"]}, 2, CLASSES)[1].correction == "no call"


def test_opinions_of_steps_come_back_as_they_were_given():
    wrong = Reply(
        verdict="error", classes=("wrong_tool", "wrong_value"), correction='[\n{"name": "f"},\n{"name": "g"}\n]'
    )
    replies = [Reply(verdict="ok"), wrong, Reply(verdict="cannot_tell"), Reply(verdict="error")]
    assert replies_of(values_of(replies), 4, CLASSES) == replies


@given(
    st.lists(st.sampled_from(["1:", "Step 2 (Wrong Value):", "2 (odd):", "9:", "\n", "\n", " ", "secret"]), max_size=9),
    st.lists(st.sampled_from("123"), unique=True),
)
def test_all_typed_text_is_offered_for_scrubbing_and_can_be_replaced(pieces, faulty):
    values = {"verdict": "error", "faulty_steps": faulty, "correction": "".join(pieces)}
    replies = replies_of(values, 2, CLASSES)
    assert ("secret" in repr(replies)) == ("secret" in pieces)
    scrubbed = [
        replace(
            r, **{name: text.replace("secret", "x") for name in ("note", "correction") if (text := getattr(r, name))}
        )
        for r in replies
    ]
    rewritten = with_texts(values, scrubbed, CLASSES)
    assert "secret" not in repr(rewritten)
    assert [(r.verdict, r.classes) for r in replies_of(rewritten, 2, CLASSES)] == [
        (r.verdict, r.classes) for r in replies
    ]
