import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

from benchmarks.gate_simulation import shown_shares
from flywheel.regression.decision import decide, decide_smoke
from flywheel.regression.paired import Drop
from flywheel.regression.pairs import Pair, Tries
from flywheel.settings.regression import GateSettings

PASSED, FAILED, WRONG_TOOL = (Tries([frozenset(names)]) for names in ([], ["wrong_value"], ["wrong_tool"]))


def pairs(count, old=PASSED, new=PASSED, tool="a", conversation=None):
    return [Pair(conversation or f"{tool}{old}{new}{number}", [tool], old, new) for number in range(count)]


def test_a_quick_simulation_of_false_alarms_and_power():
    assert shown_shares(150, 500, drop=0, seed=1)["worse"] <= 0.05
    assert shown_shares(60, 500, drop=0, conversation_size=5, seed=1)["worse"] <= 0.05
    assert shown_shares(60, 500, drop=0.05, seed=1)["worse"] >= 0.8


OPEN, OTHER_FAULT = Tries([], open=1), Tries(FAILED.replies, new_faults=1)


@pytest.mark.parametrize(
    ("changes", "shown"),
    [
        ([], "no worse"),
        (pairs(7, old=FAILED), "better"),
        (pairs(4, old=FAILED), "no worse"),
        (pairs(7, new=FAILED), "worse"),
        (pairs(3, new=FAILED), "unknown"),
        (pairs(4, old=FAILED, new=OPEN), "no worse"),
        (pairs(35, old=FAILED, new=OPEN) + pairs(5, old=FAILED), "better"),
        (pairs(15, old=FAILED, new=Tries([], unjudged=1)), "unknown"),
        (pairs(15, old=FAILED, new=OPEN), "unknown"),
        (pairs(15, old=FAILED, new=OTHER_FAULT), "unknown"),
        (pairs(15, old=OPEN), "no worse"),
        (pairs(15, old=OPEN) + pairs(4, new=FAILED), "unknown"),
        (pairs(4, new=OPEN), "unknown"),
        (pairs(20, old=OPEN, new=OPEN), "no worse"),
    ],
)
def test_what_a_hundred_unchanged_cases_and_these_changes_show(changes, shown):
    assert decide(pairs(100) + changes, GateSettings()).shown == shown


def test_the_stated_power_counts_conversations():
    in_fives = [pair for number in range(40) for pair in pairs(5, conversation=str(number))]
    apart, together = (decide(each, GateSettings()).detectable_drop for each in (pairs(200), in_fives))
    assert (round(apart, 2), round(together, 2)) == (0.03, 0.17)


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
    assert decision.reasons[-1].startswith("On all cases judged in both runs, wrong replies are as many.")


def test_a_cut_reply_may_hide_any_class_and_is_not_sent_to_review():
    settings = GateSettings(class_margins={"wrong_tool": 0.01})
    assert decide(pairs(990) + pairs(10, new=Tries([], unjudged=1)), settings).verdict == "pass"
    decision = decide(pairs(990) + pairs(10, new=Tries([], unjudged=1, cut=1)), settings)
    assert [check.title for check in decision.checks if check.undecided] == ["class wrong_tool"]
    assert "cut off" in decision.reasons[-1] and "review" not in " ".join(decision.reasons)


def test_a_gain_says_how_much_went_unjudged():
    decision = decide(pairs(60) + pairs(5, old=FAILED) + pairs(35, old=FAILED, new=OPEN), GateSettings())
    assert decision.reasons[1].startswith("Unjudged replies rose by 35.0 points")


def test_the_number_of_cases_that_it_asks_for_would_decide():
    def sample(times):
        return pairs(90 * times) + pairs(5 * times, new=FAILED) + pairs(5 * times, old=FAILED)

    needed = decide(sample(1), GateSettings()).cases_needed
    assert decide(sample(needed // 100), GateSettings()).verdict == "inconclusive"
    assert decide(sample(needed // 100 + 1), GateSettings()).verdict == "pass"


def test_a_better_candidate_on_too_few_cases_is_told_which_margin_is_open():
    decision = decide(pairs(206) + pairs(11, old=FAILED), GateSettings(class_margins={"wrong_tool": 0.01}))
    assert (decision.verdict, decision.cases_needed) == ("inconclusive", 271)
    assert decision.reasons[:2] == [
        "overall: better by 5.1 points (p = 0.00049).",
        "class wrong_tool: no change, but 217 cases cannot rule out that it is worse by 1.2 points, which is past the "
        "margin of 1.0 points.",
    ]


def test_the_cases_needed_are_those_of_the_likelier_verdict():
    heading_for_failure = decide(pairs(46) + pairs(4, new=FAILED), GateSettings())
    assert heading_for_failure.cases_needed < 100  # a pass would take 271
    on_the_margin = decide(pairs(98) + pairs(2, new=FAILED), GateSettings(margin=0.02))
    assert (on_the_margin.cases_needed, "right on the margin" in on_the_margin.reasons[-1]) == (None, True)


def test_a_smoke_subset_too_small_to_fail_does_not_pass_with_broken_cases():
    assert decide_smoke(pairs(5, new=FAILED), GateSettings()).verdict == "inconclusive"
    assert decide_smoke(pairs(5), GateSettings()).verdict == "pass"
