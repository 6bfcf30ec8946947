import json
from contextlib import nullcontext
from dataclasses import replace
from types import SimpleNamespace

import pytest

from flywheel.core.clock import now
from flywheel.core.errors import FlywheelError, UnavailableError
from flywheel.core.messages import ToolResult
from flywheel.review import alternatives
from flywheel.review.reviewer import Answer, Queue, Record, Reply, open_reviewer
from flywheel.review.status import agreement, review_status
from flywheel.review.sync import Pulled, Pushed, pull, push
from flywheel.store.labels import append_labels, label_authors
from tests.builders import call, configured, free_port, step, write_steps
from tests.review.support import dataset_id, drawn, respond, said, shown, standing, verdicts

RIGHT_CALL = '{"name": "get_order", "arguments": {"order_id": "A-1043"}}'


def test_drawn_steps_go_out_and_answers_come_back_once(workspace, argilla):
    workspace = drawn(workspace, [step("a"), step("b"), step("c")])
    assert push(workspace) == Pushed(sent=3, refreshed=0)
    assert push(workspace) == Pushed(sent=0, refreshed=0)
    open_reviewer(workspace).submit("ana", [said("a", "ok"), said("b", "error", classes=("wrong_tool",))])

    assert pull(workspace).labels == 2
    assert pull(workspace) == Pulled(0, 0, 0, 0)
    label = standing(workspace)["b"]
    assert (label.source, label.author, label.classes, label.taxonomy_version) == (
        "person",
        "ana",
        ("wrong_tool",),
        "2",
    )
    assert review_status(workspace).items() >= {"reviewed": 2, "awaiting_review": 1}.items()


def test_an_audit_shows_nothing_of_the_prelabel(workspace, argilla):
    push(drawn(workspace, [step("suspect"), step("audit")], suspects={"suspect", "audit"}, audits={"audit"}))
    suspect, audit = shown(argilla)["suspect"], shown(argilla)["audit"]

    assert "does not occur" in suspect["fields"]["history"]
    assert [item["value"] for item in suspect["suggestions"]].count("error") == 1
    assert suspect["metadata"]["class"] == ["wrong_value"]
    assert audit["suggestions"] == []
    assert "hints" not in audit["fields"]["history"]
    assert audit["metadata"] == {"tool": ["get_order"], "model": ["test-model"]}


def test_edits_count_and_drafts_and_discards_do_not(workspace, argilla):
    workspace = drawn(workspace, [step("a"), step("b"), step("c")])
    push(workspace)
    records = shown(argilla)
    for key, status in {"a": "submitted", "b": "draft", "c": "discarded"}.items():
        respond(argilla, workspace, records[key], status=status, verdict="ok")
    pull(workspace)
    assert verdicts(workspace) == {"a": "ok"}

    respond(argilla, workspace, records["a"], verdict="error")
    pull(workspace)
    assert verdicts(workspace) == {"a": "error"}

    respond(argilla, workspace, records["a"], status="discarded", verdict="error")
    assert pull(workspace).withdrawn == 1
    assert verdicts(workspace) == {}

    respond(argilla, workspace, records["a"], verdict="error")
    pull(workspace)
    assert verdicts(workspace) == {"a": "error"}


def test_an_old_answer_does_not_undo_its_authors_later_import(workspace, argilla):
    workspace = drawn(workspace, [step("a"), step("b")])
    push(workspace)
    respond(argilla, workspace, shown(argilla)["a"], verdict="ok")
    pull(workspace)
    with workspace.store.writing() as connection:
        append_labels(connection, [said("a", "error"), said("b", "ok")])
    pull(workspace)

    assert verdicts(workspace) == {"a": "error", "b": "ok"}
    assert list(shown(argilla)) == ["a"], "a step that was answered elsewhere leaves the queue"


def test_a_disagreement_reads_as_cannot_tell_until_the_tie_is_broken(workspace, argilla):
    workspace = drawn(workspace, [step("a"), step("b")], double_share=1)
    push(workspace)
    reviewer = open_reviewer(workspace)
    reviewer.submit("ana", [said("a", "ok"), said("b", "ok")])
    pull(workspace)
    assert shown(argilla, "double-review")["a"]["status"] == "pending"
    assert review_status(workspace)["awaiting_second_review"] == 2

    reviewer.submit("ben", [said("a", "ok"), said("b", "error", classes=("wrong_tool",))])
    assert pull(workspace).sent == 1
    assert verdicts(workspace) == {"a": "ok", "b": "cannot_tell"}
    assert "ben: error wrong_tool" in shown(argilla, "tie-break")["b"]["fields"]["reason"]

    reviewer.submit("ana", [said("b", "error")], [Queue.TIE_BREAK])
    pull(workspace)
    assert verdicts(workspace) == {"a": "ok", "b": "error"}
    assert agreement(workspace).overall.share == 0.5


def test_changing_the_double_share_sends_nothing_twice(workspace, argilla):
    push(drawn(workspace, [step("a")]))
    assert push(configured(workspace, "[review]\ndouble_share = 1")).sent == 0


def test_an_invalid_correction_goes_back_and_its_verdict_is_kept(workspace, argilla):
    workspace = drawn(workspace, [step("a")])
    push(workspace)
    invalid = '{"name": "get_order", "arguments": {}}'
    respond(argilla, workspace, shown(argilla)["a"], verdict="error", classes=["wrong_value"], correction=invalid)
    assert pull(workspace) == Pulled(labels=1, withdrawn=0, returned=1, sent=1)
    assert (standing(workspace)["a"].verdict, standing(workspace)["a"].correction) == ("error", None)
    [first] = shown(argilla, "correction").values()
    assert "get_order needs order_id" in first["fields"]["reason"]

    respond(argilla, workspace, first, correction=RIGHT_CALL[:-1])
    assert pull(workspace).sent == 1
    [second] = [record for record in shown(argilla, "correction").values() if not record["responses"]]
    assert "Type a call as" in second["fields"]["reason"]

    respond(argilla, workspace, second, name="ben", correction=RIGHT_CALL)
    pull(workspace)
    label = standing(workspace)["a"]
    assert (label.verdict, label.classes) == ("error", ("wrong_value",))
    assert label.correction[0].parsed_arguments() == {"order_id": "A-1043"}
    assert pull(workspace) == Pulled(0, 0, 0, 0)

    respond(argilla, workspace, shown(argilla)["a"], verdict="error", classes=["date_error"], correction=invalid)
    pull(workspace)
    assert (standing(workspace)["a"].classes, standing(workspace)["a"].correction) == (
        ("date_error",),
        label.correction,
    )
    assert review_status(workspace)["awaiting_correction"] == agreement(workspace).overall.pairs == 0


def test_a_returned_correction_that_nobody_can_mend_stops_waiting(workspace, argilla):
    workspace = drawn(workspace, [step("a")])
    push(workspace)
    respond(argilla, workspace, shown(argilla)["a"], verdict="error", correction="something else")
    pull(workspace)
    assert review_status(workspace)["awaiting_correction"] == 1
    [returned] = shown(argilla, "correction").values()
    respond(argilla, workspace, returned, correction="something else")

    assert pull(workspace).sent == review_status(workspace)["awaiting_correction"] == 0
    assert verdicts(workspace) == {"a": "error"}


def test_a_new_taxonomy_keeps_old_labels_and_unanswered_records(workspace, argilla):
    workspace = drawn(workspace, [step("answered"), step("waiting")])
    push(workspace)
    reviewer = open_reviewer(workspace)
    reviewer.submit("ana", [said("answered", "ok")])
    pull(workspace)
    rude = "{definition: Rude., example: No., severity: low, fault: model, lever: Ask.}"
    (workspace.home / "taxonomy.yaml").write_text(f"classes: {{rude: {rude}}}")

    assert push(drawn(workspace, [step("new")])).sent == 1
    reviewer.submit("ana", [said("waiting", "ok"), said("new", "error", classes=("rude",))])
    pull(workspace)
    labels = standing(workspace)
    assert labels["answered"].taxonomy_version == labels["waiting"].taxonomy_version != labels["new"].taxonomy_version
    assert labels["new"].classes == ("rude",)
    assert sum("**rude:** Rude." in dataset["guidelines"] for dataset in argilla.items("/me/datasets")) == 1


def test_a_dataset_of_the_last_release_is_still_pulled_and_refreshed(workspace, argilla):
    workspace = drawn(workspace, [step("new")])
    push(workspace)
    [home] = argilla.items("/me/workspaces")
    old = argilla.call("POST", "/datasets", {"name": "review (taxonomy 1)", "workspace_id": home["id"]})["id"]
    labels = [{"value": value, "text": value} for value in ("ok", "error", "wrong_value")]
    markdown = {"type": "text", "use_markdown": True}
    for kind, name, settings, required in [
        *(("fields", name, markdown, name == "about") for name in ("reason", "request", "history", "about")),
        ("questions", "verdict", {"type": "label_selection", "options": labels}, True),
        ("questions", "classes", {"type": "multi_label_selection", "options": labels}, False),
        ("questions", "correction", {"type": "text"}, False),
    ]:
        part = {"name": name, "title": name, "required": required, "settings": settings}
        argilla.call("POST", f"/datasets/{old}/{kind}", part)
    argilla.call("PUT", f"/datasets/{old}/publish")
    item = {"external_id": "a", "fields": {"request": "```text\nstale words\n```", "about": "step a"}}
    [record] = argilla.bulk("PUT", f"/datasets/{old}/records/bulk", [item])
    workspace = drawn(workspace, [step("a")])
    respond(argilla, workspace, record, verdict="error", classes=["wrong_value"], correction=RIGHT_CALL)

    assert pull(workspace).labels == 1
    label = standing(workspace)["a"]
    assert (label.taxonomy_version, label.classes, len(label.correction)) == ("1", ("wrong_value",), 1)
    assert push(workspace) == Pushed(sent=0, refreshed=1)
    fields = argilla.call("GET", f"/records/{record['id']}")["fields"]
    assert "stale" not in repr(fields) and "Where is order" in fields["history"]


def test_alternatives_are_asked_once_and_their_verdicts_are_no_labels(workspace, argilla):
    write_steps(workspace.store, [step("a")])
    good, bad = (call("get_order", order_id="a-1042"),), ()
    assert (
        alternatives.ask(
            workspace,
            [
                alternatives.Proposal("a", good),
                alternatives.Proposal("a", bad),
                alternatives.Proposal("a", good),
                alternatives.Proposal("unknown", good),
            ],
        )
        == 2
    )
    assert alternatives.ask(workspace, [alternatives.Proposal("a", good)]) == 0
    assert [item.accepted for item in alternatives.verdicts(workspace)] == [None, None]
    push(workspace)
    for record in shown(argilla, "alternative").values():
        respond(argilla, workspace, record, verdict="ok" if "a-1042" in record["fields"]["history"] else "error")
    pull(workspace)

    assert {len(item.calls): item.accepted for item in alternatives.verdicts(workspace)} == {1: True, 0: False}
    assert verdicts(workspace) == {}


def test_a_step_that_changed_is_shown_anew_and_keeps_its_answer(workspace, argilla):
    original = step("a")
    workspace = drawn(workspace, [original])
    push(workspace)
    respond(argilla, workspace, shown(argilla)["a"], verdict="ok")
    late = replace(original.calls[0], result=ToolResult("shipped on Monday"))
    write_steps(workspace.store, [replace(original, calls=(late,))])

    assert push(workspace) == Pushed(sent=0, refreshed=1)
    assert push(workspace) == Pushed(sent=0, refreshed=0)
    assert "shipped on Monday" in shown(argilla)["a"]["fields"]["history"]
    assert shown(argilla)["a"]["status"] == "completed"
    assert verdicts(workspace) == {"a": "ok"}


def test_what_the_server_lost_or_a_killed_push_left_is_mended(workspace, argilla):
    workspace = drawn(workspace, [step("a"), step("b")])
    push(workspace)
    with workspace.store.writing() as connection:
        connection.execute("DELETE FROM review_tasks")
    push(workspace)
    assert sorted(shown(argilla)) == ["a", "b"]

    argilla.call("DELETE", f"/records/{shown(argilla)['a']['id']}")
    pull(workspace)
    assert push(workspace).sent == 1

    lost = argilla.call("DELETE", f"/datasets/{dataset_id(argilla)}")
    argilla.call("POST", "/datasets", {"name": lost["name"], "workspace_id": lost["workspace_id"]})  # never published
    assert push(workspace).sent == 2


def test_nothing_is_lost_while_argilla_is_down(workspace, argilla, monkeypatch):
    workspace = drawn(workspace, [step("a")])
    with monkeypatch.context() as patch:
        patch.setenv("ARGILLA_API_URL", f"http://127.0.0.1:{free_port()}")
        for stage in (push, pull):
            with pytest.raises(UnavailableError, match="does not answer"):
                stage(workspace)
    assert push(workspace).sent == 1


@pytest.mark.parametrize(
    ("name", "value", "advice"),
    [
        ("ARGILLA_API_KEY", "wrong", "Check ARGILLA_API_KEY"),
        ("ARGILLA_API_KEY", "", "without ARGILLA_API_KEY"),
        ("ARGILLA_API_URL", "argilla", "not an address"),
    ],
)
def test_a_wrong_address_or_key_says_what_to_mend(workspace, argilla, monkeypatch, name, value, advice):
    monkeypatch.setenv(name, value)
    with pytest.raises(FlywheelError, match=advice):
        push(workspace)


def test_one_command_adds_an_annotator_who_can_sign_in(cli, argilla):
    login = json.loads(cli("review", "add-annotator", "carla", "--json").out)
    assert argilla.call("POST", "/token", data={"username": "carla", "password": login["password"]})["access_token"]
    assert login["password"] in cli("review", "add-annotator", "carla").out
    assert "(their own)" in cli("review", "add-annotator", "owner").out
    assert cli("review", "add-annotator", "two words").code == 2


def test_a_connector_needs_no_accounts_and_no_reopen(workspace, monkeypatch):
    workspace = drawn(workspace, [step("a")])
    answers = tuple(
        Answer(author=name, status="submitted", reply=Reply(verdict="ok"), time=now()) for name in ("ana", "ben")
    )
    record = Record(id="1", dataset="d", queue=Queue.REVIEW, key="a", taxonomy_version="1", answers=answers)
    reviewer = SimpleNamespace(running=nullcontext, records=lambda: [record], datasets=lambda: {"d"}, remove=list)
    monkeypatch.setattr("flywheel.review.sync.open_reviewer", lambda _: reviewer)
    assert pull(workspace).labels == 2
    with workspace.store.reading() as connection:
        assert set(label_authors(connection)) == {"ana", "ben"}
