"""Grouping faults by cause: a sentence of the policy, a reason in words, or else a check and the tools it is about.

A new cause joins the cluster whose causes are on average most like it, and then stays there for as long as a stored
step has it. So neither later traffic nor the erasure of a cluster's first steps moves a step or changes an id.
"""

import hashlib
import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from flywheel.core.text import name_words, squeezed
from flywheel.models.embedder import Vectors

# Cosines: between the names of tools and parameters, between reasons, from a reason to a sentence of the policy, and
# between two wordings of one sentence.
ALIKE_SUBJECTS, ALIKE_REASONS, RESTATES_SENTENCE, SAME_SENTENCE = 0.55, 0.65, 0.7, 0.95
# Identifiers, figures and addresses tell conversations apart, and causes not at all.
_PARTICULAR = re.compile(r"[\d@]")
# These are habits of the model, with one fix whichever tool they strike.
_HABITS = frozenset(
    """invalid_json unknown_tool call_in_text near_miss relative_date date_or_time_zone other_date
    success_after_failure silent_failure""".split()
)
CLAIMS = ("false_success", "false_statement")
_MIN_REVIEWED, _PURE = 5, 0.9


@dataclass(frozen=True)
class Cause:
    error_class: str
    check_name: str
    subject: str
    reason: str = ""
    is_policy: bool = False  # the reason is a sentence of the policy

    @property
    def kind(self) -> tuple[str, ...]:
        """Only causes of one kind share a cluster.

        Words are one kind, whoever wrote them and whatever the class. But a false claim reads like the deed that it
        is about, and needs another fix.
        """
        if not self.reason:
            return self.error_class, self.check_name
        return ("claim",) if self.error_class in CLAIMS and not self.is_policy else ()

    @cached_property
    def text(self) -> str:
        """What must be alike for two causes to share a cluster."""
        if self.is_policy:
            return self.reason
        if self.reason:
            return " ".join(word for word in self.reason.split() if not _PARTICULAR.search(word)) or self.reason
        return "" if self.check_name in _HABITS else " ".join(name_words(self.subject))

    @cached_property
    def key(self) -> str:
        return _digest(squeezed(self.reason) if self.reason else " ".join([*self.kind, self.subject]))[:16]

    def cluster_id(self, step_id: str, attempt: int = 0) -> str:
        """Of the cluster that this cause founds at this step. Not even a hash of a reason outlives its step."""
        seed = self.key if self.is_policy else step_id if self.reason else f"{self.check_name} {self.subject}"
        return f"{'policy' if self.is_policy else self.error_class}-{_digest(seed + '+' * attempt)[:8]}"


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()


class _Clusters:
    """Those of one kind. One that has a sentence of the policy is compared by that sentence alone."""

    def __init__(self, most: int, dimensions: int) -> None:
        self._rows: dict[str, int] = {}
        self._ids: list[str] = []
        self._sums = np.zeros((most, dimensions), np.float32)
        self._counts, self._has_sentence = np.zeros(most), np.zeros(most, bool)

    def add(self, cluster_id: str, cause: Cause, vector: Vectors) -> None:
        row = self._rows.setdefault(cluster_id, len(self._ids))
        if row == len(self._ids):
            self._ids.append(cluster_id)
        if self._has_sentence[row]:
            return
        if cause.is_policy:
            self._sums[row], self._counts[row], self._has_sentence[row] = 0, 0, True
        self._sums[row] += vector
        self._counts[row] += 1

    def nearest(self, cause: Cause, vector: Vectors) -> str | None:
        size = len(self._ids)
        to_sentence, to_others = (
            (SAME_SENTENCE, RESTATES_SENTENCE)
            if cause.is_policy
            else (RESTATES_SENTENCE, ALIKE_REASONS if cause.reason else ALIKE_SUBJECTS)
        )
        similarity = self._sums[:size] @ vector / self._counts[:size]
        is_alike = similarity >= np.where(self._has_sentence[:size], to_sentence, to_others)
        return self._ids[int(np.where(is_alike, similarity, -1).argmax())] if is_alike.any() else None


def assign(founders: Mapping[Cause, str], known: Mapping[str, str], vectors: Mapping[str, Vectors]) -> dict[Cause, str]:
    """Each cause's cluster. `founders` has the causes' first steps, oldest first, and `known` clusters by cause key."""
    by_kind: dict[tuple[str, ...], dict[str, Cause]] = defaultdict(dict)
    # A sentence comes before the reasons that restate it.
    for cause in sorted(founders, key=lambda cause: (cause.key not in known, not cause.is_policy)):
        by_kind[cause.kind].setdefault(cause.key, cause)
    assigned, taken = dict(known), set(known.values())
    for causes in by_kind.values():
        clusters = _Clusters(len(causes), len(next(iter(vectors.values()))))
        for key, cause in causes.items():
            cluster_id = known.get(key) or clusters.nearest(cause, vectors[cause.text])
            if cluster_id is None:
                ids = (cause.cluster_id(founders[cause], attempt) for attempt in range(len(taken) + 1))
                cluster_id = next(name for name in ids if name not in taken)
                taken.add(cluster_id)
            assigned[key] = cluster_id
            clusters.add(cluster_id, cause, vectors[cause.text])
    return {cause: assigned[cause.key] for cause in founders}


@dataclass(frozen=True, slots=True)
class Consensus:
    errors: int
    reviewed: int
    error_class: str | None


def consensus_of(answers: Sequence[tuple[bool, Sequence[str]]]) -> Consensus | None:
    """What a cluster's reviewed members say of the rest, if enough agree. An answer is (is a fault, its classes)."""
    errors = [classes for is_error, classes in answers if is_error]
    if len(answers) < _MIN_REVIEWED or max(len(errors), len(answers) - len(errors)) < _PURE * len(answers):
        return None
    named = Counter(name for classes in errors for name in classes)
    agreed = [name for name, count in named.most_common(1) if count > len(answers) / 2]
    return Consensus(len(errors), len(answers), agreed[0] if agreed else None)
