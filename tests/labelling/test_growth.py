"""A large workspace, labelled as its traffic and answers come, against the same one labelled whole."""

import json
import random
from dataclasses import replace

import pytest

from flywheel.labelling import estimation, fit
from flywheel.labelling.stage import label_steps
from flywheel.records import Judgement, Label, Mark
from flywheel.store import judge_requests
from flywheel.store.database import dict_rows, insert_rows
from flywheel.store.judgements import save_judgements
from flywheel.store.labels import append_labels, withdraw_label
from flywheel.store.steps import delete_steps
from tests.builders import call, write_steps
from tests.labelling.dialogues import dialogue
from tests.labelling.test_stage import answer, labelled, look_ups, verdicts

COLUMNS = "step_id, findings, error_class, cluster_id, check_name, cause, cause_key, judge_chance, request"


@pytest.fixture(autouse=True)
def large(monkeypatch):
    monkeypatch.setattr(fit, "LARGE", 0)


@pytest.fixture
def estimated(monkeypatch):
    """The ids of the steps whose p_errors were worked out."""
    seen, original = [], estimation._with_p_errors

    def watched(workspace, steps, *rest):
        seen.extend(step.step_id for step in steps)
        return original(workspace, steps, *rest)

    monkeypatch.setattr(estimation, "_with_p_errors", watched)
    return seen


def forecasts(count):
    reno = call("get_weather", city="Reno, NV")
    return [step for n in range(count) for step in dialogue(f"Weather in Reno, NV, at {n}?", reno, name=f"w{n}")]


def results(workspace):
    counts = replace(label_steps(workspace), labelled=0, new_clusters=0)
    with workspace.store.reading() as connection:
        rows = dict_rows(connection, f"SELECT {COLUMNS} FROM prelabels ORDER BY step_id")
        query = "SELECT p_error, coalesce(unjudged_p_error, -1) FROM prelabels ORDER BY step_id"
        chances = [chance for row in connection.execute(query).fetchall() for chance in row]
    return (counts, rows, verdicts(workspace, "model")), chances


def assert_as_if_recomputed(workspace):
    exact, chances = results(workspace)
    with workspace.store.writing() as connection:
        connection.execute("DELETE FROM labeller; DELETE FROM labeller_fit; DELETE FROM examinations")
    assert results(workspace) == (exact, pytest.approx(chances, abs=1e-5))
    return exact[0]


def judge(workspace, marked, sound):
    mark = Mark(error_class="wrong_value", confidence=0.9, reason="It asked about another order")
    said = [Judgement(name, (mark,) * (name in marked), "judge/1") for name in (*marked, *sound)]
    with workspace.store.writing() as connection:
        save_judgements(connection, said)


def test_every_kind_of_change_gives_what_a_full_recomputation_does(workspace, estimated, monkeypatch):
    monkeypatch.setattr(estimation, "_STEPS_PER_WRITE", 200)
    labelled(workspace, look_ups("good", 150), look_ups("slip", 120, slip=1), forecasts(40))
    slips = [f"slip{n}-0" for n in range(120)]
    answer(workspace, [f"good{n}-0" for n in range(98)], "ok")
    answer(workspace, [f"w{n}-0" for n in range(30)], "error")
    answer(workspace, slips[:64], "error", "wrong_value")
    judge(workspace, ["good140-0"], ["good141-0"])
    assert assert_as_if_recomputed(workspace).is_refitted

    def audit():
        pick = {"draw_id": 1, "position": 0, "probability": 1, "audit_probability": 1, "is_audit": True}
        with workspace.store.writing() as connection:
            insert_rows(connection, "picks", [pick | {"step_id": name, "p_error": 0.97} for name in slips[:100]])
        answer(workspace, slips[64:100], "error", "wrong_value")

    def write(action):
        with workspace.store.writing() as connection:
            action(connection)

    note = {"verdict": "error", "source": "person", "author": "a", "note": "looked up the order of another customer"}
    without_new_fit = [
        lambda: write_steps(workspace.store, look_ups("late", 1, day=3) + look_ups("later", 1, day=3, slip=1)),
        lambda: write_steps(workspace.store, dialogue("Hi", call("find_it"), name="new-cause")),
        lambda: answer(workspace, slips[100:108], "ok"),  # ends the consensus
        lambda: answer(workspace, slips[100:108], "error", "wrong_value"),
        lambda: write(lambda connection: withdraw_label(connection, slips[100], "a", "vote")),
        lambda: write(lambda connection: append_labels(connection, [Label(step_id="good142-0", **note)])),
        lambda: judge(workspace, [slips[118], "good143-0"], ["good3-0", "good144-0"]),
        lambda: write(lambda connection: delete_steps(connection, ["late0-0"])),
    ]
    for change in without_new_fit:
        change()
        estimated.clear()
        label_steps(workspace)
        assert len(estimated) <= 8
        assert_as_if_recomputed(workspace)
    audit()
    assert assert_as_if_recomputed(workspace).accepted_above == 0.9
    assert slips[119] in verdicts(workspace, "model")
    assert slips[118] not in verdicts(workspace, "model")


def test_the_fit_leaves_out_at_most_an_eighth_of_the_answers_and_seldom_moves():
    sizes = [len(fit.counted(range(count), is_large=True)) for count in range(40_000)]
    assert all(count * 7 / 8 <= size <= count for count, size in enumerate(sizes))
    assert len(set(sizes[20_000:])) <= 9
    assert len(fit.counted(range(1001), is_large=False)) == 1001


def test_a_new_fit_that_is_interrupted_is_finished_by_the_next_run(workspace, estimated, monkeypatch):
    monkeypatch.setattr(estimation, "_STEPS_PER_WRITE", 4)
    labelled(workspace, look_ups("good", 6), look_ups("slip", 4, slip=1))
    answer(workspace, ["good0-0"], "error")
    estimated.clear()
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        cluster = estimation.cluster_steps
        patch.setattr(estimation, "cluster_steps", lambda *given: cluster(*given) if len(estimated) < 5 else 1 / 0)
        label_steps(workspace)
    estimated.clear()
    label_steps(workspace)
    assert len(set(estimated)) <= 7
    assert_as_if_recomputed(workspace)


def test_the_judge_finds_the_most_doubtful_in_the_same_order_at_any_depth(workspace):
    steps = [step for n in range(40) for step in dialogue("Hi", "> Hello", "Bye", "> Bye", name=f"c{n}")]
    write_steps(workspace.store, steps)
    chance = random.Random(0)
    rows = [{"step_id": step.id, "p_error": round(chance.random(), 1), "findings": json.dumps([])} for step in steps]
    answer(workspace, [step.id for step in steps[::7]], "ok")
    backlog = judge_requests.Backlog("judge/1", (), again=False)
    with workspace.store.writing() as connection:
        insert_rows(connection, "prelabels", rows[:-6])
        judge_requests.record_draw(connection, "judge/1", {f"c{n}": n % 4 == 0 for n in range(1, 40)}, 0.25)
        whole = [name for name in backlog.conversations(connection) if int(name[1:]) % 4]
        for depth in (1, 5, 30):
            names, is_all = backlog.passed_over(connection, depth)
            assert (names, is_all) == (whole[: len(names)], False)
        assert len(names) > 10
        assert backlog.passed_over(connection, 100) == (whole, True)
        assert (backlog.undrawn(connection), len(backlog.picked(connection))) == (["c0"], 9)
