import json
import subprocess
import sys
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from flywheel.core.messages import Call
from flywheel.insights.cluster_list import list_clusters
from flywheel.labelling import estimation
from flywheel.labelling.embeddings import load_embedder
from flywheel.labelling.stage import label_steps
from flywheel.models.embedder import Embedder
from flywheel.records import Gap, Label
from flywheel.store.database import insert_rows, scalar
from flywheel.store.labels import append_labels, current_labels
from flywheel.store.steps import delete_steps
from tests.builders import call, configured, write_steps
from tests.labelling.dialogues import dialogue, stored_prelabels

START = datetime(2025, 3, 3, 12, tzinfo=UTC)


def look_ups(name, count, day=0, slip=0, result="shipped", **fields):
    return [
        step
        for n in range(count)
        for step in dialogue(
            f"Where is order A-{7000 + 10 * n}?",
            call("get_order", result, order_id=f"A-{7000 + 10 * n + slip}"),
            name=f"{name}{n}",
            started_at=START + timedelta(day),
            **fields,
        )
    ]


def labelled(workspace, *groups):
    write_steps(workspace.store, [step for group in groups for step in group])
    label_steps(workspace)
    return stored_prelabels(workspace)


def answer(workspace, step_ids, verdict, *classes):
    labels = [Label(step_id=name, verdict=verdict, source="person", author="a", classes=classes) for name in step_ids]
    with workspace.store.writing() as connection:
        append_labels(connection, labels)


def verdicts(workspace, source):
    with workspace.store.reading() as connection:
        return {name: label.verdict for name, label in current_labels(connection).items() if label.source == source}


def test_a_vector_is_a_unit_and_does_not_depend_on_its_batch(workspace):
    embed = load_embedder(workspace).embed
    vectors = embed(["Where is my parcel?", "Track a delivery", "Bake bread \ud83d " * 500, ""])
    assert np.linalg.norm(vectors, axis=1) == pytest.approx(1, abs=1e-4)
    assert vectors[0] @ vectors[1] > vectors[0] @ vectors[2]
    assert (embed(["Track a delivery"])[0] == vectors[1]).all()
    assert embed([]).shape == (0, vectors.shape[1])


def test_faults_rank_first_and_only_two_rules_label(workspace):
    found = labelled(
        workspace,
        look_ups("good", 30),
        look_ups("slip", 1, slip=1),
        look_ups("down", 1, result="Error: 503 Service Unavailable"),
        dialogue("Write me a poem about the sea", call("get_weather", city="Austin, TX"), name="idle"),
        dialogue("Where is order A-1?", call("get_order", order_id=1), name="type"),
        dialogue("Where is order A-1?", Call("get_order", "{"), name="json"),
        dialogue("Where is order A-1?", Call("get_order", "{"), name="cut", gaps=(Gap.ARGUMENTS,)),
        dialogue("Where is order A-1?", call("find_it"), name="unknown"),
    )
    faulty = {name: prelabel.error_class for name, prelabel in found.items() if prelabel.p_error >= 0.5}
    assert faulty == {
        "slip0-0": "hallucinated_arg",
        "idle-0": "unneeded_call",
        "type-0": "type_mismatch",
        "json-0": "malformed_call",
        "unknown-0": "unknown_tool",
    }
    assert all(found[name].findings and found[name].cluster_id for name in faulty)
    assert verdicts(workspace, "rule") == {"json-0": "error", "unknown-0": "error"}
    assert found["down0-0"].error_class == "tool_outage"
    [outage] = [cluster for cluster in list_clusters(workspace, days=36_500) if cluster.fault == "tool"]
    assert (outage.error_class, outage.estimated_conversations, outage.estimated_faults) == ("tool_outage", 1, 1)


def test_a_wrong_tool_is_found_after_a_confirmation(workspace):
    turns = ["Book a delivery for order A-977", "> Shall I go ahead?", "Yes"]
    found = labelled(workspace, dialogue(*turns, call("get_order", order_id="A-977"), name="c"))
    assert "fits book_delivery" in found["c-1"].findings[0].evidence


def test_a_call_is_held_to_what_the_user_agreed_to(workspace):
    turns = ["Order A-977 never came", "> Shall I book a new delivery for the order?", "Yes"]
    refund = call("refund_order", order_id="A-977", amount=1, reason="late")
    found = labelled(workspace, dialogue(*turns, refund, name="c"))
    [evidence] = [finding.evidence for finding in found["c-1"].findings if finding.error_class == "wrong_tool"]
    assert "the user agreed to 'Shall I book" in evidence
    assert "fits book_delivery" in evidence


def test_a_part_of_the_request_with_no_call_is_found(workspace):
    request = "The id is A-977. Look up that order for me. Also, what is the weather forecast for the city?"
    found = labelled(workspace, dialogue(request, call("get_order", order_id="A-977"), name="c"))
    [evidence] = [finding.evidence for finding in found["c-0"].findings if finding.error_class == "missing_call"]
    assert "fits get_weather" in evidence


def test_one_habit_is_one_cluster_whatever_the_tool(workspace):
    slip = dialogue("Is it raining at depot D-4410?", call("get_weather", city="D-4411"), name="depot")
    found = labelled(workspace, look_ups("slip", 1, slip=1), slip)
    assert found["slip0-0"].cluster_id == found["depot-0"].cluster_id is not None


def test_neither_the_models_name_nor_small_talk_changes_p_error(workspace):
    last = ["Where is order A-977?", call("get_order", order_id="A-977")]
    talk = ["Hello", "> Hello. How can I help?"] * 20
    found = labelled(
        workspace, dialogue(*last, name="short", model="a"), dialogue(*talk, *last, name="long", model="b")
    )
    assert found["long-20"].p_error == pytest.approx(found["short-0"].p_error)


def test_an_idle_run_does_nothing_and_loads_no_model(workspace):
    labelled(workspace, look_ups("good", 2))
    script = "import sys; from flywheel.cli import main; main(['label', '--json']); "
    script += "sys.exit(len({'torch', 'onnxruntime', 'scipy'} & set(sys.modules)))"
    counts = json.loads(subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout)
    assert (counts["labelled"], counts["steps"]) == (0, 2)


def test_a_grown_conversation_is_labelled_again_and_no_text_is_embedded_twice(workspace, monkeypatch):
    embedded, embed = [], Embedder.embed
    monkeypatch.setattr(Embedder, "embed", lambda self, texts: embedded.extend(texts) or embed(self, texts))
    steps = dialogue("Where is A-977?", call("get_order", "ok", order_id="A-977"), "Not what I asked", "> Sorry.")
    before = labelled(workspace, steps[:1], look_ups("good", 3))
    write_steps(workspace.store, steps[1:])
    assert label_steps(workspace).labelled == 2
    assert stored_prelabels(workspace)["c-0"].p_error > 5 * before["c-0"].p_error
    assert len(embedded) == len(set(embedded))


def test_a_rules_label_is_withdrawn_when_its_step_is_mended(workspace):
    [step] = dialogue("Where is A-977?", Call("get_order", "{"))
    labelled(workspace, [step])
    assert verdicts(workspace, "rule") == {"c-0": "error"}
    labelled(workspace, [replace(step, calls=(call("get_order", order_id="A-977"),))])
    assert verdicts(workspace, "rule") == {}


def test_an_interrupted_run_is_finished_by_the_next(workspace, monkeypatch):
    write_steps(workspace.store, dialogue("Hi", call("find_it")))
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(estimation, "estimate", lambda *_: 1 / 0)
        label_steps(workspace)
    assert label_steps(workspace).flagged == 1
    with workspace.store.reading() as connection:
        assert scalar(connection, "SELECT count(*) FROM labels") == 1


def test_deleted_steps_leave_no_vector_or_cluster(workspace):
    labelled(workspace, look_ups("slip", 1, slip=1))
    with workspace.store.writing() as connection:
        delete_steps(connection, ["slip0-0"])
    label_steps(workspace)
    with workspace.store.reading() as connection:
        for table in ("embeddings", "detections", "examinations", "prelabels"):
            assert scalar(connection, f"SELECT count(*) FROM {table}") == 0


def test_edits_to_the_policy_the_taxonomy_and_own_rules_are_picked_up(workspace, cli):
    def classes():
        return [finding.error_class for finding in labelled(workspace)["good0-0"].findings]

    labelled(workspace, look_ups("good", 1))
    (workspace.home / "policy.yaml").write_text("tools:\n  get_order:\n    after: [log_in]")
    assert classes() == ["order_swap"]
    (workspace.home / "taxonomy.yaml").write_text("classes:\n  unsafe_write:\n    replaces: [order_swap]")
    assert classes() == ["unsafe_write"]
    rule = workspace.home / "rules" / "mine.py"
    rule.parent.mkdir()
    rule.write_text("def check(step):\n    yield 'wrong_tool', 'not \\x1b[2J on Mondays'")
    assert classes() == ["unsafe_write", "wrong_tool"]
    (workspace.home / "policy.yaml").unlink()
    cli("label")
    assert "not \\x1b[2J on Mondays" in cli("clusters").out

    for source, problem in [
        ("def check(step):\n    int(step.messages[0].text)", "mine.py, line 2: ValueError on step good0-0"),
        ("def check(step):\n    yield 'typo', 'x'", "a class that the taxonomy lacks"),
        ("def check(step", "SyntaxError"),
        ("", "defines no check(step)"),
    ]:
        rule.write_text(source)
        outcome = cli("label")
        assert (outcome.code, problem in outcome.err, "A-7000" in outcome.err) == (2, True, False)


def test_clusters_keep_their_ids_and_a_new_kind_is_marked(workspace):
    before = labelled(workspace, look_ups("good", 20), look_ups("slip", 2, slip=1, probability=0.5))
    new_kind = dialogue("Hi", call("find_it"), started_at=START + timedelta(10))
    after = labelled(workspace, look_ups("later", 20, day=10, slip=1), new_kind)
    assert before["slip0-0"].cluster_id == after["slip0-0"].cluster_id == after["later0-0"].cluster_id
    old, new = list_clusters(workspace)
    assert (old.name, old.steps) == ("A value copied wrongly: get_order.order_id", 22)
    assert (old.is_new, old.trend) == (False, "rising")
    slips = sum(after[f"slip{n}-0"].p_error for n in range(2))
    later = sum(after[f"later{n}-0"].p_error for n in range(20))
    daily = {"2025-03-03": 2 * slips, "2025-03-13": later}
    assert (old.daily, old.estimated_faults) == (pytest.approx(daily), pytest.approx(sum(daily.values())))
    assert len(old.examples) == 3
    assert old.lever
    assert (new.error_class, new.is_new) == ("unknown_tool", True)


@pytest.mark.parametrize("verdict", ["ok", "error"])
def test_reviewed_members_prelabel_the_rest_of_a_pure_cluster(workspace, verdict):
    labelled(workspace, look_ups("good", 20), look_ups("slip", 8, slip=1))
    answer(workspace, [f"slip{n}-0" for n in range(6)], verdict, *["wrong_value"] * (verdict == "error"))
    rest = labelled(workspace)["slip7-0"]
    assert "of the 6 reviewed steps" in rest.findings[-1].evidence
    assert rest.p_error < 0.25 if verdict == "ok" else (rest.p_error > 0.9 and rest.error_class == "wrong_value")
    assert not verdicts(workspace, "model")


def test_answers_teach_a_fault_that_no_rule_sees(workspace):
    def forecasts(n):
        return dialogue(f"Weather in Reno, NV, at {n}?", call("get_weather", city="Reno, NV"), name=f"w{n}")

    labelled(workspace, look_ups("good", 31), *map(forecasts, range(31)))
    answer(workspace, [f"good{n}-0" for n in range(30)], "ok")
    answer(workspace, [f"w{n}-0" for n in range(30)], "error")
    assert label_steps(workspace).is_refitted
    found = stored_prelabels(workspace)
    assert found["w30-0"].p_error > 0.7 > 0.3 > found["good30-0"].p_error


def test_the_model_labels_only_while_audits_vouch_for_it(workspace):
    labelled(workspace, look_ups("good", 20), look_ups("slip", 101, slip=1))
    audited = [f"slip{n}-0" for n in range(100)]
    answer(workspace, audited, "error")
    assert label_steps(workspace).accepted_above is None
    pick = {"draw_id": 1, "position": 0, "probability": 1, "audit_probability": 1, "is_audit": True, "p_error": 0.97}
    with workspace.store.writing() as connection:
        insert_rows(connection, "picks", [pick | {"step_id": name} for name in audited])
    assert label_steps(workspace).accepted_above == 0.9
    assert verdicts(workspace, "model") == {"slip100-0": "error"}
    label_steps(configured(workspace, "[labelling]\nmax_accepted_error = 0.001"))
    assert verdicts(workspace, "model") == {}
