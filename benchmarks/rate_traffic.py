"""Simulated traffic, predictors and reviewers, through the product's own draw, estimator and verdict."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from flywheel.statistics.conversations import conversation_rate
from flywheel.statistics.design import Hints, choose
from flywheel.statistics.intervals import Rate
from flywheel.statistics.population import Draw, Floats, Integers, Mask, Outcome, Population, Unit, starts_of, unpicked
from flywheel.statistics.settings import RateSettings
from flywheel.statistics.verdict import Verdict, judge_window
from flywheel.statistics.weights import weigh

TARGET = 0.01
RECALL, PRECISION = 0.6, 0.5
# The judge finds 84% of wrong writes and flags 13% of right ones, and about one step in thirteen is a write.
JUDGE_RECALL, JUDGE_FALSE_ALARMS = 0.84, 0.01


@dataclass(frozen=True)
class Scenario:
    rate: float
    labeller: str = "good"  # or "judge", "useless", "inverted", "hostile" or "refitted"
    units: tuple[Unit, ...] = ("steps",)  # of each day's draw, in turn
    days: int = 4  # of new traffic; later draws look at the same traffic again
    looks: int = 4
    budget: int = 300
    steps_a_day: int = 20_000
    sample_rate: float = 0.1
    window_days: int = 30
    small_talk: float = 0.2  # the share of steps that rightly make no call
    together: float = 0.5  # the share of its steps in which a conversation that goes wrong does so; 0 for no clusters
    long_ones: float = 0  # the share of conversations with 200 steps. They go wrong as often as others
    grows: bool = False  # half of each conversation comes a day late
    erased: float = 0  # the share of conversations that are erased before the last draw
    unanswered: tuple[float, float] = (0, 0)  # of the records that the labeller passed, and of those that it flagged
    left_halfway: float = 0  # the share of conversations that are answered only up to their first fault
    cannot_tell: float = 0
    imported: int = 0  # labels a day on steps that were never drawn, all of them faults
    looks_early: bool = False  # at a random moment before the day's draw is all answered, half the time before any


@dataclass(frozen=True)
class Traffic:
    """One element for each step, stored or not."""

    conversation: Integers
    day: Integers
    is_counted: Mask  # it made a call or should have
    is_fault: Mask
    is_whole: Mask  # the hash kept its conversation
    is_saved: Mask  # a keep rule saved it

    def rate(self, steps: Mask) -> float:
        return np.count_nonzero(self.is_fault & steps) / np.count_nonzero(self.is_counted & steps)

    def conversation_rate(self, steps: Mask) -> float:
        faulty, counted = (starts_of(self.conversation[kind & steps]) for kind in (self.is_fault, self.is_counted))
        return len(faulty) / len(counted)


@dataclass(frozen=True)
class Look:
    truth: float
    rate: Rate
    verdict: Verdict
    labels: int
    faults_found: int
    conversation_truth: float  # these two only at the last look
    conversation_rate: Rate


def simulate_traffic(scenario: Scenario, random: np.random.Generator) -> Traffic:
    """Conversations of one to seven steps, with the scenario's rate on each day."""
    size = scenario.days * scenario.steps_a_day
    lengths = np.where(random.random(size // 3) < scenario.long_ones, 200, random.integers(1, 8, size // 3))
    lengths = lengths[: np.searchsorted(lengths.cumsum(), size) + 1]
    conversation = np.repeat(np.arange(len(lengths)), lengths)[:size]
    day = np.arange(size) // scenario.steps_a_day
    is_counted = random.random(size) >= scenario.small_talk

    trouble = random.random(size)
    if scenario.together:
        trouble = random.random(len(lengths))[conversation] + (trouble >= scenario.together)
    trouble, is_fault = trouble + 2 * ~is_counted, np.zeros(size, dtype=bool)
    for today in (slice(start, start + scenario.steps_a_day) for start in range(0, size, scenario.steps_a_day)):
        wanted = int(np.ceil(is_counted[today].sum() * scenario.rate))
        is_fault[today][np.argpartition(trouble[today], wanted)[:wanted]] = True
    if scenario.grows:
        is_late = np.arange(size) >= (lengths.cumsum() - lengths // 2)[conversation]
        day = np.minimum(day + is_late, scenario.days - 1)

    # A keep rule saves a fifth of the faults and a few good steps, one trace at a time.
    is_saved = random.random(size) < np.where(is_fault, 0.2, 0.005)
    is_whole = (random.random(len(lengths)) < scenario.sample_rate)[conversation]
    return Traffic(conversation, day, is_counted, is_fault, is_whole, is_saved)


def simulate_p_error(scenario: Scenario, is_fault: Mask, conversation: Integers, random: np.random.Generator) -> Floats:
    """A flag is right or wrong for a whole conversation's faults together."""
    rate = scenario.rate * (1 - scenario.small_talk)
    recall, false_alarms = RECALL, rate * RECALL * (1 / PRECISION - 1) / (1 - rate)
    if scenario.labeller == "judge":
        recall, false_alarms = JUDGE_RECALL, JUDGE_FALSE_ALARMS
    elif scenario.labeller == "hostile":  # it earns trust on most faults, and vouches for the rest
        recall, false_alarms = 0.7, 0
    luck, shared_luck = random.random(len(is_fault)), random.random(conversation.max() + 1)[conversation]
    flagged = np.where(is_fault, shared_luck < recall, luck < false_alarms)
    share_flagged = rate * recall + (1 - rate) * false_alarms
    if scenario.labeller == "useless":
        flagged = luck < share_flagged
    missed = 0 if scenario.labeller == "hostile" else rate * (1 - recall) / (1 - share_flagged)
    p_error = np.where(flagged, rate * recall / share_flagged, missed)
    return 1 - p_error if scenario.labeller == "inverted" else p_error


def run(scenario: Scenario, seed: int) -> Iterator[Look]:
    """A draw a day, each followed by its answers and a look at the report."""
    random = np.random.default_rng([seed, round(scenario.rate * 1e6)])
    traffic = simulate_traffic(scenario, random)
    kept = np.flatnonzero(traffic.is_saved | traffic.is_whole)
    is_fault, conversation, day = traffic.is_fault[kept], traffic.conversation[kept], traffic.day[kept]
    missed_call = is_fault & (random.random(len(kept)) < 0.1)
    stored = Population(
        weight=np.where(traffic.is_saved[kept], 1, 1 / scenario.sample_rate),
        conversation=conversation,
        made_call=traffic.is_counted[kept] & ~missed_call,
        time=day,
        stored_at=day,
        outcome=np.zeros(len(kept), dtype=np.int64),
        by_rule=np.zeros(len(kept), dtype=bool),
        draws_before_label=np.zeros(len(kept), dtype=np.int64),
    )
    is_erased = (random.random(traffic.conversation[-1] + 1) < scenario.erased)[traffic.conversation]
    p_error, codes = simulate_p_error(scenario, is_fault, conversation, random), random.integers(1, 30, (2, len(kept)))
    history = list[Draw]()  # their steps are places in `stored`
    for today in range(scenario.looks):
        is_last = today == scenario.looks - 1
        exists = (traffic.day <= today) & ~(is_erased & is_last)
        is_here = exists[kept]
        here, place = np.flatnonzero(is_here), np.cumsum(is_here) - 1
        population = Population(**{name: getattr(stored, name)[here] for name in Population.__slots__})
        draws = [replace(draw, steps=place[draw.steps]).only(is_here[draw.steps]) for draw in history]
        since = max(0, min(today, scenario.days - 1) - scenario.window_days + 1)
        if scenario.labeller == "refitted" and draws:
            # It starts afresh each day, and also flags the conversations in which reviewers have found a fault.
            is_known = np.isin(conversation, conversation[stored.outcome == Outcome.FAULT])
            p_error = np.where(is_known, PRECISION, simulate_p_error(scenario, is_fault, conversation, random))
        flagged = p_error[here] > 0.1
        hints = Hints(p_error=p_error[here], cluster=codes[0][here] * flagged, tool=codes[1][here], duplicate=0 * here)
        unit, share = scenario.units[today % len(scenario.units)], RateSettings().audit_share
        draw = choose(
            population, draws, hints, budget=scenario.budget, since=since, audit_share=share, random=random, unit=unit
        )
        if draw is None:
            return
        draws.append(draw)
        history.append(replace(draw, steps=here[draw.steps]))
        answered, answers = _review(scenario, population, draw, is_fault[here], flagged, random)
        done = max(0, random.integers(-len(answered), len(answered))) if scenario.looks_early and today else None
        population.outcome[answered[:done]] = answers[:done]
        if scenario.imported:
            complaints = np.flatnonzero(unpicked(population, draws) & is_fault[here])
            chosen = random.permutation(complaints)[: scenario.imported]
            population.outcome[chosen], population.draws_before_label[chosen] = Outcome.FAULT, len(draws)

        weights = weigh(population, draws)
        covered, rate, verdict = judge_window(population, weights, np.flatnonzero(population.time >= since), TARGET)
        in_scope = exists & (traffic.day >= since) & (traffic.day <= population.time[covered].max())
        whole = covered[traffic.is_whole[kept[here[covered]]] & is_last]
        yield Look(
            truth=traffic.rate(in_scope),
            rate=rate,
            verdict=verdict,
            labels=int(np.count_nonzero(population.outcome)),
            faults_found=int((population.outcome == Outcome.FAULT).sum()),
            conversation_truth=traffic.conversation_rate(in_scope) if is_last else np.nan,
            conversation_rate=conversation_rate(
                population, weights, whole, np.full(len(whole), 1 / scenario.sample_rate)
            ),
        )
        population.outcome[answered] = answers
        stored.outcome[here], stored.draws_before_label[here] = population.outcome, population.draws_before_label


def _review(
    scenario: Scenario, population: Population, draw: Draw, is_fault: Mask, flagged: Mask, random: np.random.Generator
) -> tuple[Integers, Integers]:
    """The picks that get an answer, and those answers."""
    steps, is_whole = draw.steps, draw.unit == "conversations"
    starts = starts_of(population.conversation[steps] if is_whole else steps)
    record = np.repeat(np.arange(len(starts)), np.diff(starts, append=len(steps)))
    looks_suspect = ~draw.is_audit[starts] if is_whole else flagged[steps]
    is_skipped = random.random(len(starts)) < np.take(scenario.unanswered, looks_suspect)
    faults_so_far = np.cumsum(is_fault[steps])
    is_past_a_fault = faults_so_far > (faults_so_far - is_fault[steps])[starts][record]
    is_left = (random.random(len(starts)) < scenario.left_halfway)[record] & is_past_a_fault
    is_left[starts] = False
    answered = steps[~is_skipped[record] & ~is_left]
    truths = np.where(is_fault[answered], Outcome.FAULT, Outcome.OK)
    return answered, np.where(random.random(len(answered)) < scenario.cannot_tell, Outcome.CANNOT_TELL, truths)
