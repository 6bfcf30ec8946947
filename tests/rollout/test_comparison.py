import json
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

from benchmarks.rollout_simulation import first_alerts, first_alerts_after_switch
from flywheel.records import Label
from flywheel.review.drawing import draw
from flywheel.rollout.evidence import difference, weighted_share
from flywheel.store.labels import append_labels
from tests.builders import configured
from tests.docs.pages import commands_in, examples
from tests.rollout.traffic import comparisons, served, store


def plain(hits, size):
    return weighted_share((np.arange(size) < hits).astype(float), np.ones(size), np.ones(size))


@given(st.integers(0, 40), st.integers(1, 40), st.integers(0, 3000), st.integers(1, 3000))
def test_plain_counts_get_the_exact_interval_and_a_change_within_its_bounds(hits, size, other_hits, other_size):
    old, new = plain(min(hits, size), size), plain(min(other_hits, other_size), other_size)
    assert (old.rate.low, old.rate.high) == pytest.approx(binomtest(min(hits, size), size).proportion_ci(), abs=1e-6)
    change, back = difference(old, new, 0.0125), difference(new, old, 0.0125)
    assert -1 - 1e-9 <= change.low <= change.estimate <= change.high <= 1 + 1e-9
    assert (change.low, change.high) == pytest.approx((-back.high, -back.low))


def test_one_bad_conversation_is_one_piece_of_evidence():
    totals = np.full(20, 30.0)
    burst = weighted_share(np.array([30.0] + [0] * 19), totals, np.ones(20))
    assert difference(plain(10, 5000), burst, 0.0125).low < 0 < difference(plain(10, 5000), plain(30, 600), 0.0125).low


def test_looking_again_and_again_seldom_raises_a_false_alarm():
    chance = np.random.default_rng(3)
    false = [first_alerts(0.01, 0.015, 0.005, 0.5, True, chance)[0] for _ in range(20)]
    true = [first_alerts(0.01, 0.06, 0.005, 0.5, True, chance)[0] for _ in range(5)]
    assert false.count(None) >= 19
    assert None not in true


def test_days_that_differ_seldom_raise_a_false_alarm_after_a_switch():
    chance = np.random.default_rng(3)
    false = [first_alerts_after_switch(0.05, 0.05, 2000, 0.3, chance)[0] for _ in range(20)]
    assert false.count(None) >= 19
    assert first_alerts_after_switch(0.01, 0.06, 1000, 0.3, chance)[0]


def test_a_worse_prompt_is_compared_over_the_time_that_both_were_live(workspace, cli):
    store(
        workspace,
        served("v1", [0], 40, flagged=40, retried=40),
        served("v1", [1, 2], 50, flagged=1, retried=2, handed_over=5),
        served("v2", [1, 2], 50, flagged=20, retried=25, handed_over=5),
    )
    [found] = json.loads(cli("rollout", "--json").out)["comparisons"]
    rates = {
        name: [measure[side]["estimate"] for side in ("old", "new")] for name, measure in found["measures"].items()
    }
    assert rates == {
        "error_rate": [None, None],
        "flagged": [0.02, 0.4],
        "retries": [0.04, 0.5],
        "hand_overs": [0.1, 0.1],
    }
    assert (found["verdict"], found["rests_on_prelabels"], found["old"]["conversations"]) == (
        "past_threshold",
        True,
        100,
    )
    assert found["measures"]["hand_overs"]["verdict"] == "insufficient_evidence"
    text = cli("rollout").out
    assert "Roll back prompt v2" in text
    assert "rests on pre-labels" in text
    assert "Roll back" not in cli("rollout", "--all-traffic").out
    assert cli("rollout", "--new", "v9").code == cli("rollout", "--days", "0").code == 2
    assert not (workspace.home / "alerts.jsonl").exists()

    assert [cli(*command).code for command in commands_in("rollout")] == [0] * len(commands_in("rollout"))
    (workspace.home / "policy.yaml").write_text(examples("rollout", "yaml")[0].replace("open_case", "get_order"))
    assert comparisons(workspace)[0].measures["hand_overs"].new.estimate == 1


def test_rates_are_weighted_and_leave_out_what_only_a_keep_rule_saved(workspace):
    heavy = {"probability": 0.1, "conversation_probability": 0.1}
    store(
        workspace,
        served("v1", [0], 10),
        served("v2", [0], 10, retried=10),
        served("v2", [0], 9, **heavy),
        served("v2", [0], 50, flagged=50, retried=50, conversation_probability=None),
    )
    [found] = comparisons(workspace)
    assert found.measures["retries"].new.estimate == pytest.approx(10 / (10 + 90))
    assert (found.measures["flagged"].new.estimate, found.verdict) == (0, "insufficient_evidence")
    assert (found.new.conversations, found.new.whole_conversations) == (69, 19)


def test_a_bad_day_is_not_blamed_on_the_version_that_had_most_of_it(workspace):
    store(
        workspace,
        served("v1", [0], 100) + served("v1", [1], 10, handed_over=8),
        served("v2", [0], 10) + served("v2", [1], 100, handed_over=80),
    )
    assert math.isclose(comparisons(workspace)[0].measures["hand_overs"].change.estimate, 0, abs_tol=1e-9)


def test_reviewers_overrule_the_prelabels(workspace):
    steps = store(workspace, served("v1", [0], 150), served("v2", [0], 150, flagged=60))
    workspace = configured(
        workspace, "[rollout]\nerror_threshold = 0.1\nretry_threshold = 0.1\nhand_over_threshold = 0.1"
    )
    assert comparisons(workspace)[0].verdict == "past_threshold"
    draw(workspace, len(steps), seed=1)
    with workspace.store.writing() as connection:
        append_labels(connection, [Label(step_id=one.id, verdict="ok", source="person", author="ada") for one in steps])
    [found] = comparisons(workspace)
    assert (found.verdict, found.rests_on_prelabels) == ("within_threshold", False)
    assert found.measures["error_rate"].change.high > 0  # all reviewed, but the traffic to come is not


def test_only_rivals_are_paired(workspace):
    routed = [
        served(None, [number / 100 + delay], 1, model=model, conversation_id=f"chat-{number}")
        for number, worker in enumerate(["old", "new"] * 3)
        for model, delay in [("router", 0), (worker, 0.001)]
    ]
    store(
        workspace,
        *routed,
        served(None, [0], 5, model="elsewhere", service="billing"),
        served("v1", [0], 5, service="help") + served("v2", [1], 5, service="help"),
        served("a", [0], 5, service="file", started_at=None) + served("b", [0], 5, service="file", started_at=None),
    )
    workspace = configured(workspace, "[rate]\nwindow_days = 36500")
    assert {(found.old.name, found.new.name): found.footing for found in comparisons(workspace)} == {
        ("router", "old"): "same_conversations",
        ("old", "new"): "side_by_side",
        ("v1", "v2"): "one_after_the_other",
        ("a", "b"): "undated",
    }


def test_an_empty_workspace_says_what_to_do(cli):
    assert "prompt_version=" in cli("rollout", "--alert").out
    assert json.loads(cli("rollout", "--json").out) == {"format": 1, "comparisons": [], "alerts": []}
