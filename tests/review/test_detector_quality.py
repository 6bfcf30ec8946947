"""The judge in a real store: what it does to pre-labels, what audits say of it, and what it cannot reach."""

import json

import pytest

from flywheel.core.messages import Call
from flywheel.labelling.stage import label_steps
from flywheel.records import Judgement, Mark
from flywheel.review.drawing import draw
from flywheel.review.report import build_report
from flywheel.review.tasks import open_tasks, task_batches
from flywheel.store.database import insert_rows
from flywheel.store.judgements import save_judgements
from tests.builders import call, write_steps
from tests.dashboard.owner import owners_client
from tests.dashboard.test_traffic_pages import text_of
from tests.labelling.dialogues import dialogue, stored_prelabels
from tests.labelling.test_stage import answer, labelled, look_ups, verdicts

REASON = "The order belongs to another customer."


def stored(workspace, count):
    """Look-ups that no check objects to. They share their text, which is then embedded once."""
    turns = "Where is order A-7000?", call("get_order", "shipped", order_id="A-7000")
    steps = [step for n in range(count) for step in dialogue(*turns, name=f"c{n}")]
    write_steps(workspace.store, steps)
    return [step.id for step in steps]


def judged(workspace, step_ids, marked=(), *, version="judge/1", chance=1.0, mark=None):
    """With no chance, the conversations were picked for doubt."""
    marks = (mark or Mark("wrong_value", 0.99, REASON, ("A-7000",)),)
    draws = [
        {"conversation_id": id[:-2], "version": version, "probability": chance or 0.5, "is_picked": bool(chance)}
        for id in step_ids
    ]
    with workspace.store.writing() as connection:
        save_judgements(connection, [Judgement(id, marks * (id in marked), version) for id in step_ids])
        insert_rows(connection, "judge_draws", draws)


def reviewed(workspace, budget, faults=()):
    picks = draw(workspace, budget, seed=1)
    ids = {pick.step_id for pick in picks}
    answer(workspace, ids - set(faults), "ok")
    answer(workspace, ids & set(faults), "error", "wrong_value")
    return picks


def judges(workspace):
    return {row["name"]: row for row in build_report(workspace)["detectors"] if row["kind"] == "judge"}


def test_before_any_audit_it_is_taken_for_a_strong_model(workspace, cli):
    unread, unmarked, sure, unsure, outage = stored(workspace, 5)
    write_steps(workspace.store, dialogue("Where is order A-1?", Call("get_order", "{"), name="broken"))
    judged(workspace, [unmarked, sure, "broken-0"], [sure])
    judged(workspace, [unsure], [unsure], mark=Mark("wrong_value", 0.55, REASON))
    judged(workspace, [outage], [outage], mark=Mark("tool_outage", 0.99, REASON))
    assert label_steps(workspace).judge_weights == {"judge/1": 1}
    p = {id: prelabel.p_error for id, prelabel in stored_prelabels(workspace).items()}
    assert p[unmarked] == p[outage] < p[unread] < 0.5 < p[unsure] < p[sure] < p["broken-0"] == 1
    row = judges(workspace)["judge/1"]
    assert row["precision"] == row["recall"] == {"estimate": None, "low": None, "high": None}
    assert "its quality is unknown" in " ".join(cli("report").out.split())
    assert "No audit has measured them yet" in text_of(owners_client(workspace).get("/detectors"))


def test_even_a_judge_that_is_always_right_labels_nothing(workspace):
    ids = stored(workspace, 200)
    judged(workspace, ids, ids)
    label_steps(workspace)
    before = build_report(workspace)
    assert (before["error_rate"]["estimate"], before["counts"]["faults"]) == (None, 0)
    picks = reviewed(workspace, 150, faults=ids)
    assert label_steps(workspace).accepted_above is None
    rest = stored_prelabels(workspace)[min(set(ids) - {pick.step_id for pick in picks})]
    assert rest.p_error > 0.99
    assert verdicts(workspace, "model") == verdicts(workspace, "rule") == {}
    assert build_report(workspace)["counts"]["faults"] == 150


def test_faults_that_the_judge_picked_out_do_not_speak_for_the_rest_of_their_cluster(workspace):
    ids = list(labelled(workspace, look_ups("slip", 8, slip=1)))
    judged(workspace, ids[:7], ids[:7])
    answer(workspace, ids[:6], "error")
    found = labelled(workspace)
    assert len({prelabel.cluster_id for prelabel in found.values()}) == 1
    assert ["reviewed steps in its cluster" in found[id].findings[-1].evidence for id in ids[6:]] == [True, False]


def test_audits_stay_blind_and_an_inverted_judge_loses_its_weight(workspace, cli):
    ids = stored(workspace, 200)
    faults, marked = ids[:10], ids[160:]
    judged(workspace, ids, marked)
    label_steps(workspace)
    audits = {pick.step_id for pick in draw(workspace, 80, seed=1) if pick.is_audit}
    with workspace.store.reading() as connection:
        waiting = open_tasks(connection)
    tasks = [task for batch, _ in task_batches(workspace, waiting) for task in batch]
    assert audits & set(marked)
    assert {task.step_id for task in tasks if REASON in str(task.sections)} == {
        task.step_id for task in tasks if task.step_id in marked and task.step_id not in audits
    }
    looks = {repr((task.filters, task.suggestion, task.p_error)) for task in tasks if task.step_id in audits}
    assert len(looks) == 1

    picked = {task.step_id for task in tasks}
    answer(workspace, picked - set(faults), "ok")
    answer(workspace, picked & set(faults), "error")
    assert label_steps(workspace).judge_weights == {"judge/1": 0}
    found = stored_prelabels(workspace)
    assert len({round(found[id].p_error, 6) for id in ids if id not in picked}) == 1
    report = json.loads(cli("report", "--json").out)
    assert report["error_rate"]["low"] < 0.05 < report["error_rate"]["high"]
    [row] = report["detectors"]
    assert (row["precision"]["estimate"], row["recall"]["estimate"], row["audited"]) == (0, 0, len(audits))
    assert "it has no weight in pre-labels" in cli("report").out


def test_a_good_judges_finds_do_not_raise_the_risk_of_what_it_has_not_read(workspace):
    ids = stored(workspace, 300)
    judged(workspace, ids[:200], ids[:8])
    label_steps(workspace)
    answer(workspace, ids[:8], "error")
    before = stored_prelabels(workspace)[ids[-1]].p_error
    label_steps(workspace)
    assert stored_prelabels(workspace)[ids[-1]].p_error < 1.5 * before


def test_each_version_is_measured_on_its_random_picks_by_their_chances(workspace, cli):
    ids = stored(workspace, 60)
    often, seldom, doubted = ids[:20], ids[20:40], ids[40:]
    faults = [*often[:10], *seldom[:10], *doubted]
    judged(workspace, often, often)
    judged(workspace, seldom, chance=0.25)
    judged(workspace, doubted, doubted, chance=None)
    judged(workspace, often, faults, version="<b>\x1b[2J/1")
    (workspace.home / "rules").mkdir()
    (workspace.home / "rules/all.py").write_text("def check(step):\n    yield 'wrong_tool', 'always'")
    label_steps(workspace)
    reviewed(workspace, 60, faults)

    new, old = judges(workspace).values()
    assert (old["precision"]["estimate"], old["recall"]["estimate"]) == pytest.approx((0.5, 10 / 50))
    assert (old["audited"], old["flagged"], old["faults"], old["flagged_faults"]) == (40, 20, 20, 10)
    assert (new["precision"]["estimate"], new["recall"]["estimate"], new["audited"]) == (1, 1, 20)
    text, client = " ".join(cli("report").out.split()), owners_client(workspace)
    assert "Judge judge/1 50% (" in text
    assert "rules/all.py 67% (53-79%) 100% (91-100%) 40 of 60" in text
    assert "\x1b" not in text
    page = client.get("/detectors")
    assert "rules/all.py 67% 53% to 78% 100% 91% to 100% 40 of 60" in text_of(page)
    assert "<b>" not in page.text


def test_the_conversation_page_shows_the_judges_words_as_text(workspace):
    [id], script = stored(workspace, 1), "<script>alert(1)</script>"
    mark = Mark(
        "wrong_value", 0.9, f"reason{script}", ("Where is order",), f"rule{script}", Call(f"due{script}", script)
    )
    judged(workspace, [id], [id], mark=mark, version=script)
    label_steps(workspace)
    page = owners_client(workspace).get(f"/conversation?id={id}")
    assert [text_of(page).count(f"{part}{script}") for part in ("reason", "rule", "due")] == [1, 1, 1]
    assert "<mark>Where is order</mark>" in page.text
    assert "<script>alert" not in page.text
