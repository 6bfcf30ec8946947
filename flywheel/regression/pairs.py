"""What two runs did on one case."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Tries:
    """One run's tries at one case: the error classes of each reply, none if it passed."""

    replies: Sequence[frozenset[str]]
    provider_errors: int = 0
    left: int = 0  # episodes that left their recording with no fault so far
    unjudged: int = 0  # cut off, or with other text in a call than is known to be right
    open: int = 0  # unjudged too, but the case has no answer to hold it against, so any model gives such replies
    new_faults: int = 0  # of `replies`: they avoid a known fault, and are wrong in another way
    cut: int = 0  # of `unjudged`: cut off or filtered

    def faults(self, error_class: str | None = None) -> int:
        """How many replies have this error, or any."""
        return sum(error_class in classes if error_class else bool(classes) for classes in self.replies)

    def fault_rate(self, error_class: str | None = None) -> float:
        return self.faults(error_class) / len(self.replies)

    @property
    def pass_rate(self) -> float:
        return (len(self.replies) - self.faults()) / (len(self.replies) + self.left + self.unjudged + self.open)

    @property
    def asked(self) -> int:
        return len(self.replies) + self.provider_errors + self.left + self.unjudged + self.open


@dataclass(frozen=True, slots=True)
class Pair:
    conversation_id: str
    tools: Sequence[str]
    baseline: Tries
    candidate: Tries
    same_unjudged: int = 0  # unjudged replies that both gave word for word, and that any judgement treats alike

    @property
    def is_answered(self) -> bool:
        return bool(self.baseline.replies and self.candidate.replies)

    def drop(self, error_class: str | None = None) -> float:
        return self.candidate.fault_rate(error_class) - self.baseline.fault_rate(error_class)

    def worst_drop(self, error_class: str | None = None) -> float:
        """As if each try with no outcome hid a fault of the candidate, or a pass of the baseline.

        Tries in which both left the recording cancel out, or no model could be shown to be as good as itself.
        """
        old, new = self.baseline, self.candidate
        unknown = new.provider_errors + max(new.left - old.left, 0)
        # Unjudged text in a call can hide only a wrong value, but a cut reply can hide any fault.
        unknown += new.unjudged - self.same_unjudged if error_class in (None, "wrong_value") else new.cut
        return (new.faults(error_class) + unknown) / new.asked - old.faults(error_class) / old.asked

    @property
    def more_open(self) -> float:
        return self.candidate.open / self.candidate.asked - self.baseline.open / self.baseline.asked

    @property
    def more_unjudged(self) -> float:
        old, new = self.baseline, self.candidate
        return self.more_open + new.unjudged / new.asked - old.unjudged / old.asked

    @property
    def more_new_faults(self) -> float:
        return self.candidate.new_faults / self.candidate.asked - self.baseline.new_faults / self.baseline.asked

    @property
    def shows_nothing(self) -> bool:
        return all(t.left + t.open + self.same_unjudged == t.asked for t in (self.baseline, self.candidate))
