import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

from benchmarks.gate_simulation import verdict_shares
from flywheel.regression.decision import Pair, Tries, decide, decide_smoke
from flywheel.regression.paired import Drop
from flywheel.settings.regression import GateSettings

PASSED, FAILED, WRONG_TOOL = (Tries([frozenset(names)]) for names in ([], ["wrong_value"], ["wrong_tool"]))


def pairs(count, old=PASSED, new=PASSED, tool="a", conversation=None):
    return [Pair(conversation or f"{tool}{old}{new}{number}", [tool], old, new) for number in range(count)]


def test_a_quick_simulation_of_false_alarms_and_power():
    assert verdict_shares(150, 500, drop=0, seed=1)["fail"] <= 0.05
    assert verdict_shares(60, 500, drop=0, conversation_size=5, seed=1)["fail"] <= 0.05
    assert verdict_shares(60, 500, drop=0.05, seed=1)["fail"] >= 0.8


def test_with_one_case_a_conversation_the_test_is_mcnemars():
    drop = Drop([1] * 14 + [-1] * 5 + [0] * 81, [1] * 100)
    assert drop.p_value() == pytest.approx(binomtest(14, 19, alternative="greater").pvalue)


@given(st.lists(st.integers(-6, 6), min_size=1, max_size=8))
def test_the_p_value_is_the_share_of_sign_flips_that_are_as_bad(thirds):
    flips = [sum(signs) for signs in itertools.product(*[(value, -value) for value in thirds])]
    expected = sum(total >= sum(thirds) for total in flips) / len(flips)
    assert Drop([value / 3 for value in thirds], [2] * len(thirds)).p_value() == pytest.approx(expected)


def test_many_broken_cases_of_one_conversation_are_one_piece_of_evidence():
    assert decide(pairs(100) + pairs(20, new=FAILED), GateSettings()).verdict == "fail"
    assert decide(pairs(100) + pairs(20, new=FAILED, conversation="one"), GateSettings()).verdict == "inconclusive"


def test_a_significant_drop_within_the_margin_does_not_fail():
    decision = decide(pairs(3000) + pairs(20, new=FAILED), GateSettings())
    assert (decision.verdict, decision.checks[0].p_value < 1e-5) == ("pass", True)


@pytest.mark.parametrize(
    ("changes", "culprit"),
    [
        (pairs(15, new=WRONG_TOOL) + pairs(15, old=FAILED), "class wrong_tool"),
        (pairs(12, new=FAILED, tool="b") + pairs(12, old=FAILED), "tool b"),
    ],
)
def test_one_tool_or_class_fails_the_gate_though_the_total_is_level(changes, culprit):
    decision = decide(pairs(1000) + changes, GateSettings())
    assert [check.title for check in decision.checks if check.failed] == [culprit]


def test_the_number_of_cases_that_it_asks_for_would_decide():
    def sample(times):
        return pairs(90 * times) + pairs(5 * times, new=FAILED) + pairs(5 * times, old=FAILED)

    needed = decide(sample(1), GateSettings()).cases_needed
    assert decide(sample(needed // 100), GateSettings()).verdict == "inconclusive"
    assert decide(sample(needed // 100 + 1), GateSettings()).verdict == "pass"


def test_a_better_candidate_on_too_few_cases_is_told_which_margin_is_open():
    decision = decide(pairs(206) + pairs(11, old=FAILED), GateSettings())
    assert (decision.verdict, decision.cases_needed) == ("inconclusive", 271)
    assert decision.reasons[:2] == [
        "overall: better by 5.1 points, and shown to be within the margin of 2.0 points.",
        "class wrong_tool: no change, but 217 cases cannot rule out that it is worse by 1.2 points, which is past the "
        "margin of 1.0 points.",
    ]


def test_the_cases_needed_are_those_of_the_likelier_verdict():
    heading_for_failure = decide(pairs(46) + pairs(4, new=FAILED), GateSettings())
    assert heading_for_failure.cases_needed < 100  # a pass would take 271
    on_the_margin = decide(pairs(98) + pairs(2, new=FAILED), GateSettings())
    assert (on_the_margin.cases_needed, "right on the margin" in on_the_margin.reasons[-1]) == (None, True)


def test_a_smoke_subset_too_small_to_fail_does_not_pass_with_broken_cases():
    assert decide_smoke(pairs(5, new=FAILED), GateSettings()).verdict == "inconclusive"
    assert decide_smoke(pairs(5), GateSettings()).verdict == "pass"
