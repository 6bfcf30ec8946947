import json
import re
from dataclasses import replace

import pytest
from flywheel.connectors.argilla.reviewer import ArgillaReviewer

from flywheel.core.errors import UnavailableError
from flywheel.core.messages import ToolResult
from flywheel.intake.scrubbing import scrub_labels
from flywheel.review.sync import Pulled, pull, push, refresh
from flywheel.store.labels import append_labels
from tests.builders import step, write_steps
from tests.review.support import drawn, respond, said, shown, standing, verdicts

EMAIL = "ottoline.varga@example.org"
ODDLY_SPACED = '{"arguments":{"order_id":"A-1043"},   "name":"get_order"}'
NOTHING = Pulled(0, 0, 0, 0)


def typed(api, key):
    [response] = shown(api)[key]["responses"]
    return {name: answer["value"] for name, answer in response["values"].items()} | {"status": response["status"]}


def test_identifiers_leave_every_answer_in_argilla_and_that_is_no_edit(workspace, argilla):
    answers = {
        "both": {
            "verdict": "error",
            "correction": ODDLY_SPACED.replace("A-1043", EMAIL),
            "note": f"I wrote to {EMAIL}",
        },
        "note": {"verdict": "error", "classes": ["wrong_value"], "correction": ODDLY_SPACED, "note": f"See {EMAIL}"},
        "prose": {"verdict": "error", "correction": f"ask {EMAIL}"},
        "ok": {"verdict": "ok", "classes": ["wrong_value"], "correction": f"ask {EMAIL}"},
        "draft": {"status": "draft", "note": f"Check {EMAIL} first"},
        "discarded": {"status": "discarded", "note": f"Check {EMAIL} first"},
        "clean": {"verdict": "error", "correction": ODDLY_SPACED, "note": " the id is off by one\n"},
    }
    workspace = drawn(workspace, [step(key) for key in answers])
    push(workspace)
    for key, record in shown(argilla).items():
        respond(argilla, workspace, record, **answers[key])
    assert pull(workspace).labels == 5

    labels = standing(workspace)
    assert "ottoline" not in repr(labels) + json.dumps([shown(argilla), shown(argilla, "correction")])
    assert labels["both"].note == typed(argilla, "both")["note"]
    assert (
        labels["both"].correction[0].parsed_arguments() == json.loads(typed(argilla, "both")["correction"])["arguments"]
    )
    for key, answer in answers.items():
        now = typed(argilla, key)
        for name, value in ({"status": "submitted"} | answer).items():
            assert "@" in now[name] if EMAIL in value else now[name] == value
    assert re.fullmatch(r"Check \S+ first", typed(argilla, "draft")["note"])

    with workspace.store.writing() as connection:
        append_labels(connection, [said("both", "ok")])
    assert pull(workspace) == NOTHING
    assert verdicts(workspace)["both"] == "ok"


def test_a_pull_that_dies_before_writing_back_is_finished_by_the_next(workspace, argilla, monkeypatch):
    def go_down(*_):
        raise UnavailableError("down")

    workspace = drawn(workspace, [step("a")])
    push(workspace)
    respond(argilla, workspace, shown(argilla)["a"], verdict="ok", note=f"See {EMAIL}")
    with monkeypatch.context() as patch, pytest.raises(UnavailableError):
        patch.setattr(ArgillaReviewer, "refresh", go_down)
        pull(workspace)

    assert pull(workspace) == NOTHING
    assert EMAIL not in typed(argilla, "a")["note"] == standing(workspace)["a"].note


def test_an_edit_made_during_a_pull_is_not_overwritten(workspace, argilla, monkeypatch):
    def edit_first(reviewer, changes, refresh=ArgillaReviewer.refresh):
        respond(argilla, workspace, shown(argilla)["a"], verdict="error", note="On second thought")
        refresh(reviewer, changes)

    workspace = drawn(workspace, [step("a")])
    push(workspace)
    respond(argilla, workspace, shown(argilla)["a"], verdict="ok", note=f"See {EMAIL}")
    monkeypatch.setattr(ArgillaReviewer, "refresh", edit_first)
    pull(workspace)
    pull(workspace)
    assert (standing(workspace)["a"].verdict, standing(workspace)["a"].note) == ("error", "On second thought")


def test_an_identifier_that_a_note_reveals_leaves_the_record_too(workspace, argilla):
    workspace = drawn(workspace, [step("a", f"Write to {EMAIL} about order A-1042")])
    push(workspace)
    respond(argilla, workspace, shown(argilla)["a"], verdict="ok", note=f"This was missed: {EMAIL}")
    pull(workspace)
    assert "ottoline" not in json.dumps(shown(argilla))


def test_an_identifier_that_was_missed_at_first_leaves_the_answer_once_it_is_found(workspace, argilla, monkeypatch):
    workspace = drawn(workspace, [step("a")])
    push(workspace)
    respond(argilla, workspace, shown(argilla)["a"], status="draft", note=f"See {EMAIL}")
    with monkeypatch.context() as patch:
        patch.setattr("flywheel.intake.scrubbing.scrub_labels", lambda _, labels: labels)
        pull(workspace)
    [found] = scrub_labels(workspace, [said("a", "ok", note=f"See {EMAIL}")])
    refresh(workspace, ["a"])
    assert EMAIL not in typed(argilla, "a")["note"] == found.note


def test_a_late_result_leaves_a_draft_as_it_was_typed(workspace, argilla):
    original = step("a")
    workspace = drawn(workspace, [original])
    push(workspace)
    draft = {"status": "draft", "correction": '{"name": "get_', "note": "half done"}
    respond(argilla, workspace, shown(argilla)["a"], **draft)
    write_steps(workspace.store, [replace(original, calls=(replace(original.calls[0], result=ToolResult("late")),))])
    assert push(workspace).refreshed == 1
    assert typed(argilla, "a") == draft
