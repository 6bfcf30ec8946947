"""Draws of whole conversations, and what predictions do for the interval."""

import numpy as np
import pytest

from flywheel.statistics.conversations import conversation_rate
from flywheel.statistics.population import Outcome
from flywheel.statistics.weights import weigh
from tests.statistics.arrays import answer, draw, look, population


def conversations(count, length):
    return population(count * length, conversation=np.arange(count * length) // length)


def width(steps, draws):
    rate, _ = look(steps, draws)
    return rate.high - rate.low


def test_both_kinds_of_draw_together_count_each_step_and_each_faulty_conversation_once():
    lengths, runs = np.tile([1, 2, 5, 12], 30), 300
    conversation = np.repeat(np.arange(120), lengths)
    number = np.arange(len(conversation))
    is_fault = (conversation % 3 == 0) & (number % 2 == 0)
    counted, shares = np.zeros(len(number)), []
    for seed in range(runs):
        steps, draws = population(len(number), conversation=conversation), []
        for unit, budget in ("steps", 30), ("conversations", 20), ("steps", 10), ("conversations", 15):
            p_error = np.where(np.isin(conversation, conversation[steps.outcome == Outcome.FAULT]), 0.8, 0.02)
            answer(steps, draw(steps, draws, budget, seed, unit=unit, p_error=p_error).steps, is_fault)
        weights = weigh(steps, draws)
        counted += weights.expansion / runs
        shares.append(conversation_rate(steps, weights, number, np.ones(len(number))).estimate)
    for group in (conversation % 4, is_fault):
        assert np.bincount(group, counted) / np.bincount(group) == pytest.approx(1, abs=0.05)
    assert np.mean(shares) == pytest.approx(len(set(conversation[is_fault])) / 120, rel=0.05)


def test_clean_conversations_show_no_more_than_as_many_clean_steps_since_faults_may_come_together():
    def after(count):
        steps, draws = conversations(10_000, 10), []
        answer(steps, draw(steps, draws, count, audit_share=1, unit="conversations").steps)
        return look(steps, draws)

    assert after(100)[0].high == pytest.approx(0.0362, rel=0.03)  # the exact binomial bound for 0 of 100
    assert [after(count)[1] for count in (375, 410)] == ["insufficient_evidence", "meets_target"]


def test_faults_of_one_conversation_are_one_piece_of_evidence():
    def low(faults):
        steps, draws = conversations(5000, 10), []
        picked = draw(steps, draws, 100, audit_share=1, unit="conversations").steps
        answer(steps, picked)
        steps.outcome[picked[faults]] = Outcome.FAULT
        rate, verdict = look(steps, draws, target=0.005)
        assert rate.estimate == pytest.approx(0.02)
        return rate.low, verdict

    assert low(np.s_[:20]) == (pytest.approx(0.0025, abs=0.0005), "insufficient_evidence")
    assert low(np.s_[:200:10])[0] > 0.012


def test_steps_passed_over_in_an_answered_conversation_are_not_taken_to_be_like_the_rest():
    steps, draws = conversations(2000, 10), []
    picked = draw(steps, draws, 600, audit_share=1, unit="conversations").steps
    answer(steps, picked[picked % 10 < 9])
    rate, verdict = look(steps, draws)
    assert (rate.low, rate.high > 0.1, verdict) == (0, True, "insufficient_evidence")
    answer(steps, picked)
    assert look(steps, draws)[1] == "meets_target"


def test_a_very_long_conversation_is_sure_to_be_drawn_and_counts_only_for_itself():
    number = np.arange(12_000)
    steps, draws = population(12_000, conversation=np.maximum(0, number // 4 - 499)), []
    drawn = draw(steps, draws, 50, audit_share=1, unit="conversations")
    assert set(range(2000)) <= set(drawn.steps)
    answer(steps, drawn.steps, number < 600)
    rate, verdict = look(steps, draws)
    assert (rate.estimate, rate.low, verdict) == (pytest.approx(0.05), pytest.approx(0.05), "misses_target")
    assert rate.high < 0.13


def test_steps_after_conversations_narrow_the_interval_further():
    is_fault = np.random.default_rng(0).random(20_000) < 0.05
    steps, draws = conversations(2000, 10), []
    answer(steps, draw(steps, draws, 100, unit="conversations").steps, is_fault)
    before = width(steps, draws)
    answer(steps, draw(steps, draws, 300).steps, is_fault)
    assert width(steps, draws) < before


@pytest.mark.parametrize("unit", ["steps", "conversations"])
def test_a_good_predictor_narrows_even_a_plain_audit_and_an_inverted_one_changes_little(unit):
    random = np.random.default_rng(0)
    is_fault = np.repeat(random.random(10_000) < 0.3, 2)
    good = np.where(is_fault ^ (random.random(20_000) < 0.05), 0.9, 0.03)

    def width_with(p_error):
        steps, draws = conversations(10_000, 2), []
        drawn = draw(steps, draws, 1200, audit_share=1, unit=unit, p_error=p_error)
        answer(steps, drawn.steps, is_fault)
        rate, _ = look(steps, draws)
        assert rate.low < is_fault.mean() < rate.high
        return rate.high - rate.low

    plain = width_with(np.full(20_000, np.nan))
    assert width_with(good) < 0.7 * plain
    assert width_with(1 - good) == pytest.approx(plain, rel=0.1)


def test_conversations_that_loop_cannot_hide_more_faults_than_the_upper_bound_allows():
    """Others make a call in one step of four. The loops make one in every step, and all of those are wrong."""
    conversation = np.arange(8000) // 8
    is_fault, held = conversation < 20, []
    for seed in range(60):
        steps, draws = population(8000, conversation=conversation, made_call=is_fault | (np.arange(8000) % 4 == 0)), []
        p_error = np.random.default_rng(seed).random(8000) / 50
        answer(steps, draw(steps, draws, 100, seed, 0.8, "conversations", p_error=p_error).steps, is_fault)
        held.append(look(steps, draws)[0].high >= is_fault.sum() / steps.made_call.sum())
    assert np.mean(held) >= 0.95
