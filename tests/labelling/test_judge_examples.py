"""People's answers as the judge's examples, through the commands and a batch file."""

import json

import pytest

from flywheel import api
from flywheel.labelling.judge_examples import current_edition
from flywheel.records import Label
from flywheel.review.report import build_report
from flywheel.store.database import insert_rows
from flywheel.store.deletion import delete_conversations
from flywheel.store.labels import append_labels, withdraw_label
from tests.builders import call, step, write_lines, write_steps


def store(workspace, *names, index=0):
    steps = [
        step(f"{name}-{index}", f"Where is parcel {name}?", conversation_id=name, calls=(call(f"tool_{name}"),))
        for name in names
    ]
    write_steps(workspace.store, steps)


@pytest.fixture
def judge(workspace, tmp_path):
    """Has a batch answered by a judge that marks conversations whose names start with m. Gives its system prompts."""

    def run():
        api.judge(workspace, export=tmp_path / "requests.jsonl", everything=True)
        requests = [json.loads(line) for line in (tmp_path / "requests.jsonl").read_text().splitlines()]
        finding = {"step": 1, "class": "wrong_value", "reason": "Wrong.", "quotes": ["parcel"], "confidence": 0.9}
        lines = []
        for request in requests:
            findings = [finding] * ("parcel m" in request["body"]["messages"][-1]["content"])
            body = {"choices": [{"message": {"content": json.dumps({"findings": findings})}}]}
            lines.append({"custom_id": request["custom_id"], "response": {"body": body}})
        if lines:
            api.judge(workspace, answers=write_lines(tmp_path / "answers.jsonl", lines))
        return [request["body"]["messages"][0]["content"] for request in requests]

    return run


def answer(workspace, verdict, *names, index=0, **fields):
    labels = [
        Label(step_id=f"{name}-{index}", verdict=verdict, source="person", author="a", **fields) for name in names
    ]
    with workspace.store.writing() as connection:
        append_labels(connection, labels)


def test_examples_are_sent_only_when_asked_for_and_go_with_their_conversation(workspace, judge, cli):
    store(workspace, "m1", "m2", "u1", "u2", "u3")
    judge()
    assert "no reviewer has overruled it" in cli("judge-examples", "--update").err
    answer(workspace, "ok", "m1", "u2", note="The policy allows \x1b[2J it")
    answer(workspace, "error", "m2", "u1", classes=("wrong_tool",))
    answer(workspace, "error", "u3", classes=("tool_outage",))
    store(workspace, "before")
    assert "<example>" not in judge()[0]

    shown = cli("judge-examples", "--update")
    assert [line for line in shown.out.splitlines() if line[:1].strip()] == ["m1-0: sound", "u1-0: a fault wrong_tool"]
    assert "\x1b" not in shown.out
    assert "The judge has these examples, edition 1" in cli("judge-examples", "--update").err
    assert judge() == []
    store(workspace, "after")
    [prompt] = judge()
    assert all(part in prompt for part in ("parcel m1", "The policy allows", "parcel u1", "a mistake wrong_tool"))

    with workspace.store.writing() as connection:
        assert delete_conversations(connection, ["m1"])["judge_examples"] == 1
    store(workspace, "erased")
    [prompt] = judge()
    assert ("parcel m1" in prompt, "The policy allows" in prompt, "parcel u1" in prompt) == (False, False, True)
    with workspace.store.writing() as connection:
        withdraw_label(connection, "u1-0", "a", "vote")
    assert current_edition(workspace).examples == {}


def test_only_a_few_are_taken_and_audits_are_spared(workspace, judge, cli):
    names = [f"{kind}{number}" for kind in "mu" for number in range(5)]
    store(workspace, *names)
    judge()
    answer(workspace, "ok", *names[:5])
    answer(workspace, "error", *names[5:])
    pick = {"draw_id": 1, "position": 0, "probability": 1, "audit_probability": 1, "is_audit": True}
    with workspace.store.writing() as connection:
        insert_rows(connection, "picks", [pick | {"step_id": f"{name}-0"} for name in ("m3", "m4", "u0", "u4")])
    cli("judge-examples", "--update")
    assert list(current_edition(workspace).examples) == [f"{name}-0" for name in ("m0", "m1", "m2", "u1", "u2", "u3")]
    cli("judge-examples", "--clear")
    assert current_edition(workspace).examples == {}


def test_examples_make_a_version_that_is_not_measured_on_their_conversations(workspace, judge, cli):
    store(workspace, "m1", "m2")
    judge()
    api.draw(workspace, 10)
    answer(workspace, "ok", "m1")
    answer(workspace, "error", "m2")
    cli("judge-examples", "--update")
    store(workspace, "m3")
    store(workspace, "m1", index=1)
    assert len(judge()) == 2
    api.draw(workspace, 10)
    answer(workspace, "error", "m3")
    answer(workspace, "error", "m1", index=1)
    rows = [(row["name"], row["audited"], row["precision"]["estimate"]) for row in build_report(workspace)["detectors"]]
    version = rows[1][0]
    assert rows == [(f"{version} + examples 1", 1, 1), (version, 2, 0.5)]


def test_an_unreadable_answer_costs_the_judge_recall(workspace, tmp_path, cli):
    store(workspace, "u1")
    api.judge(workspace, export=tmp_path / "requests.jsonl", everything=True)
    line = {"response": {"body": {"choices": [{"message": {"content": "I like parcels."}}]}}}
    request = json.loads((tmp_path / "requests.jsonl").read_text())
    api.judge(workspace, answers=write_lines(tmp_path / "answers.jsonl", [request | line]))
    api.draw(workspace, 1)
    answer(workspace, "error", "u1")
    [row] = build_report(workspace)["detectors"]
    assert (row["recall"]["estimate"], row["precision"]["estimate"], row["unusable"]) == (0, None, 1)
    assert "no usable answer on 1 of 1 audited step" in cli("report").out
