"""The result of scoring one reply, and the figures over many. A figure that is undefined is None."""

import json
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Any, Final, Literal, get_args

from flywheel.core.schemas import format_path
from flywheel.scoring.contract import Weights

LEFT_RECORDING: Final = "left_recording"
UNJUDGED: Final = "unjudged"  # nobody has called it right or wrong

Outcome = Literal["pass", "partial", "unjudged", "fail"]

_INVENTED = frozenset({"unknown_tool", "unexpected_arg", "hallucinated_enum", "hallucinated_arg"})
_SHOWN_CHARACTERS = 300


class Absent(Enum):
    """No value at all, as opposed to JSON's null."""

    ABSENT = "nothing"


ABSENT = Absent.ABSENT


@dataclass(slots=True)
class Mismatch:
    error_class: str
    tool: str | None
    path: tuple[str | int, ...]
    expected: Any
    actual: Any
    outcome: Outcome = "fail"  # "pass" is a difference that the contract tolerates
    call: int | None = None  # counted from 1 in the reply

    def __str__(self) -> str:
        place = [f"call {self.call}" if self.call else "", self.tool or "", format_path(self.path)]
        where = ", ".join(filter(None, place)) or "the reply"
        return f"{self.error_class}: {where}: expected {_shown(self.expected)}, got {_shown(self.actual)}"

    def to_json(self) -> dict[str, Any]:
        values = {"expected": self.expected, "actual": self.actual}
        return {
            "class": self.error_class,
            "call": self.call,
            "tool": self.tool,
            "path": format_path(self.path) or None,
            **{side: value for side, value in values.items() if value is not ABSENT},
            "message": str(self),
        }


def worst_outcome(mismatches: Iterable[Mismatch]) -> Outcome:
    return max((mismatch.outcome for mismatch in mismatches), key=get_args(Outcome).index, default="pass")


def _shown(value: Any) -> str:
    text = ABSENT.value if value is ABSENT else json.dumps(value, ensure_ascii=False)
    return text if len(text) <= _SHOWN_CHARACTERS else text[:_SHOWN_CHARACTERS] + "…"


@dataclass(slots=True)
class Score:
    mismatches: list[Mismatch]
    calls_due: int | None  # None: the case knows no right answer
    calls_made: int
    calls_matched: int = 0  # by tool name
    arguments_due: int = 0
    arguments_made: int = 0
    arguments_right: int = 0
    in_order: bool | None = None
    safe: bool | None = None  # None: no tool that writes was expected or called
    # An unjudged reply has neither passed nor failed, nor has an episode that left its recording with no fault so far.
    outcome: Outcome | Literal["left_recording"] = "pass"
    passed: bool = True
    is_forbidden: bool = False
    is_open: bool = False  # its calls met the expectation, which does not settle whether it is right
    is_by_judge: bool = False
    rules_not_evaluated: int = 0  # once for each business rule and call

    @property
    def errors(self) -> list[Mismatch]:
        return [mismatch for mismatch in self.mismatches if mismatch.outcome != "pass"]

    @property
    def failed(self) -> bool:
        return not self.passed and self.outcome not in (LEFT_RECORDING, UNJUDGED)

    @property
    def classes(self) -> set[str]:
        """The classes of the errors that make it fail."""
        return {error.error_class for error in self.errors} - {LEFT_RECORDING, UNJUDGED} if self.failed else set()

    @property
    def exact(self) -> bool | None:
        return None if self.calls_due is None else not self.mismatches

    @property
    def selection(self) -> float:
        if not self.calls_due:
            return float(self.passed)
        return 2 * self.calls_matched / (self.calls_due + self.calls_made)

    @property
    def precision(self) -> float | None:
        return self._share_right(self.arguments_made)

    @property
    def recall(self) -> float | None:
        return self._share_right(self.arguments_due)

    @property
    def f1(self) -> float | None:
        return self._share_right((self.arguments_due + self.arguments_made) / 2)

    def _share_right(self, total: float) -> float | None:
        if not self.calls_matched:
            return None
        if total:
            return self.arguments_right / total
        return 1.0 if self.passed else None

    @property
    def hallucinated(self) -> bool | None:
        if not self.calls_made:
            return None
        return any(m.error_class in _INVENTED and m.outcome == "fail" for m in self.mismatches)

    @property
    def is_false_call(self) -> bool | None:
        """Where no call is due, a reply can also fail by its words alone."""
        if self.calls_due != 0:
            return None
        return self.failed and (self.calls_made > 0 or "call_in_text" in self.classes)

    def weighted(self, weights: Weights) -> float | None:
        parts = [
            (weights.selection, self.selection),
            (weights.arguments, self.f1),
            (weights.order, self.in_order),
            (weights.safety, self.safe),
        ]
        defined = [(weight, value) for weight, value in parts if value is not None and weight]
        return sum(weight * value for weight, value in defined) / sum(w for w, _ in defined) if defined else None

    def to_json(self, weights: Weights) -> dict[str, Any]:
        return {
            "passed": self.passed,
            "outcome": self.outcome,
            "errors": [error.to_json() for error in self.errors],
            "score": self.weighted(weights),
            "exact": self.exact,
            "argument_precision": self.precision,
            "argument_recall": self.recall,
            "argument_f1": self.f1,
        }


def mean(values: Iterable[float | None]) -> float | None:
    defined = [value for value in values if value is not None]
    return sum(defined) / len(defined) if defined else None


def summarise(scores: Sequence[Score], weights: Weights) -> dict[str, Any]:
    outcomes = Counter(score.outcome for score in scores)
    not_evaluated = sum(score.rules_not_evaluated for score in scores)
    return {
        "scored": len(scores),
        "outcomes": {"pass": 0, "partial": 0, "fail": 0, UNJUDGED: 0} | dict(outcomes.items()),
        "by_judge": sum(score.is_by_judge for score in scores),
        "pass_rate": mean(score.passed for score in scores),
        "score": mean(score.weighted(weights) for score in scores),
        "exact_match": mean(score.exact for score in scores),
        "tool_selection": mean(score.selection for score in scores),
        "argument_precision": mean(score.precision for score in scores),
        "argument_recall": mean(score.recall for score in scores),
        "argument_f1": mean(score.f1 for score in scores),
        "order": mean(score.in_order for score in scores),
        "safety": mean(score.safe for score in scores),
        "hallucination_rate": mean(score.hallucinated for score in scores),
        "false_call_rate": mean(score.is_false_call for score in scores),
        "classes": dict(Counter(name for score in scores for name in sorted(score.classes)).most_common()),
        **({"rules_not_evaluated": not_evaluated} if not_evaluated else {}),
    }
