"""Grouping failures by cause: one class, one check, and tools and parameters that are alike.

This is leader clustering: a cause joins the oldest cluster whose first cause, its leader, is alike. So no later
arrival can move a step or change an id.
"""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from flywheel.core.text import name_words
from flywheel.models.embedder import Vectors

_ALIKE = 0.55  # a cosine
# These are habits of the model, with one fix whichever tool they strike.
_HABITS = frozenset(
    """invalid_json unknown_tool call_in_text near_miss relative_date date_or_time_zone other_date
    success_after_failure silent_failure""".split()
)
_MIN_REVIEWED, _PURE = 5, 0.9


@dataclass(frozen=True, slots=True)
class Cause:
    error_class: str
    check_name: str
    subject: str

    @property
    def text(self) -> str:
        """What must be alike for two causes of one kind to share a cluster."""
        return "" if self.check_name in _HABITS else " ".join(name_words(self.subject))

    @property
    def cluster_id(self) -> str:
        """Of the cluster that this cause leads."""
        digest = hashlib.sha256(f"{self.check_name} {self.subject}".encode()).hexdigest()
        return f"{self.error_class}-{digest[:8]}"


def assign(causes: Iterable[Cause], leaders: Sequence[Cause], vectors: Mapping[str, Vectors]) -> dict[Cause, Cause]:
    """The leader of each cause's cluster: one of `leaders`, or else the first cause of its kind."""
    by_kind = defaultdict(list)
    for leader in leaders:
        by_kind[leader.error_class, leader.check_name].append(leader)
    assigned = {}
    for cause in causes:
        known = by_kind[cause.error_class, cause.check_name]
        similarity = np.array([vectors[other.text] for other in [*known, cause]]) @ vectors[cause.text]
        position = int((similarity >= _ALIKE).argmax())
        if position == len(known):
            known.append(cause)
        assigned[cause] = known[position]
    return assigned


@dataclass(frozen=True, slots=True)
class Consensus:
    errors: int
    reviewed: int
    error_class: str | None

    def applied_to(self, p_error: float) -> float:
        """The step's own p_error counts as two more reviews."""
        return (self.errors + 2 * p_error) / (self.reviewed + 2)


def consensus_of(answers: Sequence[tuple[bool, Sequence[str]]]) -> Consensus | None:
    """What a cluster's reviewed members say of the rest, if enough agree. An answer is (is a fault, its classes)."""
    errors = [classes for is_error, classes in answers if is_error]
    if len(answers) < _MIN_REVIEWED or max(len(errors), len(answers) - len(errors)) < _PURE * len(answers):
        return None
    named = Counter(name for classes in errors for name in classes)
    agreed = [name for name, count in named.most_common(1) if count > len(answers) / 2]
    return Consensus(len(errors), len(answers), agreed[0] if agreed else None)
