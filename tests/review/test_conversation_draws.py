import json
from collections import Counter
from itertools import groupby

import pytest

from flywheel import api
from flywheel.core.errors import FlywheelError
from flywheel.insights import rates
from flywheel.insights.live import Insights
from tests.builders import step, write_steps
from tests.review.test_rate_commands import NOON, label


def store_conversations(workspace, lengths, first_step=0):
    steps = [
        step(f"c{number}-{index}", conversation_id=f"c{number}", index=index, started_at=NOON)
        for number, length in enumerate(lengths)
        for index in range(first_step, first_step + length)
    ]
    write_steps(workspace.store, steps)


def test_a_draw_takes_whole_conversations_but_for_steps_that_have_a_label(cli, workspace):
    store_conversations(workspace, [2, 6] * 20)
    label(workspace, [f"c{number}-0" for number in range(40)], "error", "rule")
    outcome = cli("review", "draw", "--conversations", 6, "--seed", 1, "--json")
    picks = [json.loads(line) for line in outcome.out.splitlines()]
    runs = [list(run) for _, run in groupby(picks, lambda pick: pick["conversation_id"])]
    assert len(runs) == 6
    for run in runs:
        name = run[0]["conversation_id"]
        assert [pick["step_id"] for pick in run] == [f"{name}-{index}" for index in range(1, [2, 6][int(name[1:]) % 2])]
        assert len({(pick["probability"], pick["is_audit"]) for pick in run}) == 1
        # By its length, but as if it had at least three quarters of the mean length of 3.
        assert run[0]["probability"] == pytest.approx(6 * max(len(run), 2.25) / 145, rel=0.01)
    assert f"Conversations drawn: 6. Their steps: {len(picks)}." in outcome.err

    rest = api.draw(workspace, conversations=99)
    assert set(Counter([pick.step_id for pick in rest] + [pick["step_id"] for pick in picks]).values()) == {1}
    assert len(rest) + len(picks) == 120


def test_a_draw_has_one_size(cli, workspace):
    assert "1 or more" in cli("review", "draw", "--conversations", 0).err
    assert cli("review", "draw", "--conversations", 1, "--budget", 1).code == 2
    for sizes in ({}, {"budget": 1, "conversations": 1}):
        with pytest.raises(FlywheelError, match="either budget"):
            api.draw(workspace, **sizes)


def test_the_report_leads_with_both_figures_and_the_dashboard_agrees(cli, workspace):
    store_conversations(workspace, [4] * 200)
    picks = api.draw(workspace, conversations=50, seed=1)
    faulty = list(dict.fromkeys(pick.conversation_id for pick in picks))[:10]
    faults = {f"{name}-{index}" for name in faulty for index in (1, 2)}
    label(workspace, faults, "error")
    label(workspace, {pick.step_id for pick in picks} - faults)
    first, second, *_ = cli("report").out.splitlines()
    assert first.startswith("Error rate: 10.0% (95% interval")
    assert second.startswith("Conversations with a fault: 20.0% (95% interval")
    report = api.error_rate(workspace).report
    assert rates.conversations(Insights(workspace).view()) == pytest.approx(report["conversation_rate"])


def test_steps_that_come_after_the_draw_are_not_vouched_for_and_can_be_drawn(workspace):
    store_conversations(workspace, [2] * 100)
    label(workspace, [pick.step_id for pick in api.draw(workspace, conversations=100)])
    store_conversations(workspace, [1] * 100, first_step=2)
    rate = api.error_rate(workspace)
    assert (rate.high, rate.verdict) == (pytest.approx(1 / 3), "insufficient_evidence")
    later = [pick.step_id for pick in api.draw(workspace, conversations=50, seed=1)]
    assert {id[-2:] for id in later} == {"-2"}
    label(workspace, later, "error")
    report = api.error_rate(workspace).report
    assert report["error_rate"]["estimate"] == pytest.approx(1 / 3)
    assert report["conversation_rate"]["estimate"] == pytest.approx(1)
