"""The clusters as people read them: name, advice, rank and trend."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Literal

from flywheel.core.taxonomy import ErrorClass, Taxonomy
from flywheel.core.text import content_words
from flywheel.detectors.checks import CHECKS
from flywheel.labelling.cluster_advice import advice_on_check, advice_on_reason, advice_on_sentence, listed

WEEK = timedelta(days=7)
_SEVERITY_WEIGHTS = {"low": 1, "medium": 2, "high": 4, "critical": 8}
_SENTENCE_TITLES = {"wrong_refusal": "A refusal beyond the policy", "false_statement": "The policy misstated"}
_REASONS_COMPARED = 30  # the oldest, so that a name settles

Trend = Literal["rising", "falling", "steady"]


@dataclass(slots=True)
class Members:
    """What a cluster's steps have, oldest first. Classes count steps, and the rest conversations."""

    labelled: Counter[str] = field(default_factory=Counter)  # by people
    guessed: Counter[str] = field(default_factory=Counter)
    checks: Counter[tuple[str, str]] = field(default_factory=Counter)  # each with the class that it gave
    subjects: Counter[str] = field(default_factory=Counter)
    sentences: Counter[str] = field(default_factory=Counter)
    reasons: Counter[str] = field(default_factory=Counter)

    @property
    def error_class(self) -> str:
        """The class that people gave most of its steps. The labeller's breaks a tie."""
        return max(self.labelled | self.guessed, key=lambda name: (self.labelled[name], self.guessed[name], name))

    @property
    def check(self) -> str:
        return self.checks.most_common(1)[0][0][0]


@dataclass(frozen=True, slots=True)
class Description:
    title: str  # Flywheel's own words, or the name of a rule
    detail: str
    lever: str | None
    tools: list[str]
    policy_sentence: str | None = None

    @property
    def name(self) -> str:
        return f"{self.title}: {self.detail}" if self.detail else self.title


def describe(members: Members, taxonomy: Taxonomy, is_shared: bool) -> Description:
    """What `is_shared` leaves Flywheel, and erasure's reach. So it names tools, and holds no other trace text."""
    error_class, check = members.error_class, members.check
    tools = _commonest([(subject.split()[0], count) for subject, count in members.subjects.items() if subject.strip()])
    sentence = lever = None
    if members.sentences:
        sentence = None if is_shared else members.sentences.most_common(1)[0][0]
        title, detail = _SENTENCE_TITLES.get(error_class, "Against the policy"), sentence or listed(tools)
        lever = advice_on_sentence(error_class, tools, sentence or "")
    elif members.reasons:
        reason = "" if is_shared else _most_typical(list(members.reasons)[:_REASONS_COMPARED])
        title, detail = error_class.replace("_", " ").capitalize(), reason or listed(tools)
        lever = advice_on_reason(error_class, tools, reason)
    else:
        places = [subject.strip().replace(" ", ".", 1) for subject in _commonest(list(members.subjects.items()))]
        values = [] if is_shared else [place for place in places if place and place not in tools]
        title, detail = CHECKS[check].title if check in CHECKS else f"Flagged by {check}", listed(values or tools)
        lever = advice_on_check(error_class, check if (check, error_class) in members.checks else None, tools, values)
    if error_class in taxonomy.own_levers and error_class in taxonomy.classes:
        lever = taxonomy.classes[error_class].lever
    return Description(title, detail, lever, tools, sentence)


def _commonest(counts: Sequence[tuple[str, int]]) -> list[str]:
    totals: Counter[str] = Counter()
    for name, count in counts:
        totals[name] += count
    return sorted(totals, key=lambda name: (-totals[name], name))


def _most_typical(reasons: Sequence[str]) -> str:
    """The one whose words the others use most."""
    words = {reason: content_words(reason) for reason in reasons}
    uses = Counter(word for each in words.values() for word in each)
    return max(reasons, key=lambda reason: sum(uses[word] - 1 for word in words[reason]) / (len(words[reason]) + 5))


def priority_of(conversations: float, entry: ErrorClass | None) -> float:
    return conversations * _SEVERITY_WEIGHTS[entry.severity if entry else "medium"]


def is_new(first_seen: datetime, oldest: datetime, newest: datetime) -> bool:
    """`oldest` and `newest` are the times of all stored steps. What was there on their first day is not new."""
    return first_seen > max(newest - WEEK, oldest + timedelta(days=1))


def trend_of(
    this_week: float, both_weeks: float, squares: float, traffic: float, traffic_before: float
) -> Trend | None:
    """Whether a share of the traffic moved by more than two standard errors.

    The first two sum its steps' weights, and `squares` the square of that sum for each conversation.
    """
    if not traffic or not traffic_before:
        return None
    share = traffic / (traffic + traffic_before)
    excess = this_week - share * both_weeks
    if abs(excess) <= 2 * math.sqrt(share * (1 - share) * squares):
        return "steady"
    return "rising" if excess > 0 else "falling"
