"""The judge as a detector: it turns stored verdicts into findings and signals, and asks nobody."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field

from flywheel.core.messages import Call
from flywheel.core.text import content_words, name_words, squeezed, stem
from flywheel.detectors.checks import FLAGGED
from flywheel.detectors.detector import Conversations, Detection, Detector
from flywheel.detectors.judge_transcript import call_text
from flywheel.records import Finding, Judgement, Mark, Step

JUDGE = "judge"  # the name of the detector, and of its check
JUDGED, JUDGE_CONFIDENCE = "judged", "judge_confidence"  # signals, which only a step that the judge read has

_VERSION = 2  # raise this when the same judgements would give other findings or signals
_MAX_QUOTED = 200
_ANOTHER_CALL_IS_DUE = ("wrong_tool", "unneeded_call", "order_swap")


@dataclass(frozen=True)
class Judge(Detector):
    read: Callable[[Collection[str]], Mapping[str, Judgement]]  # given conversation ids, gives judgements by step id
    judged: Mapping[str, str] = field(default_factory=dict)  # by conversation id, the version of its judgements

    @property
    def name(self) -> str:
        return JUDGE

    @property
    def version(self) -> str:
        return str(_VERSION)

    @property
    def input_versions(self) -> Mapping[str, str]:
        return self.judged

    def detect(self, conversations: Conversations) -> dict[str, Detection]:
        names = [steps[0].conversation_id for steps in conversations if steps[0].conversation_id in self.judged]
        found = self.read(names) if names else {}
        return {
            step.id: _detection(step, found[step.id]) for steps in conversations for step in steps if step.id in found
        }


def _detection(step: Step, judgement: Judgement) -> Detection:
    """A mark below even odds raises the step's score, and accuses it of nothing."""
    findings = [_finding(step, mark) for mark in judgement.marks if mark.confidence >= FLAGGED]
    return Detection(findings, {JUDGED: 1.0, JUDGE_CONFIDENCE: judgement.confidence})


def _finding(step: Step, mark: Mark) -> Finding:
    parts = [mark.reason]
    if mark.policy:
        parts.append(f"Policy: “{_brief(mark.policy)}”")
    if mark.quotes:
        parts.append("Quoted: " + ", ".join(f"“{_brief(quote)}”" for quote in mark.quotes[:3]))
    if mark.right_call:
        parts.append(f"Suggested: {_brief(call_text(mark.right_call))}")
    subject = max(step.calls, key=lambda call: _relevance(call, mark)).name if step.calls else ""
    return Finding(mark.error_class, " ".join(parts), JUDGE, subject, cause=mark.policy or mark.reason)


def _relevance(call: Call, mark: Mark) -> tuple[int, ...]:
    """A mark names a step, which may have several calls. These are the signs of which it means, the surest first."""
    quotes = [squeezed(quote) for quote in mark.quotes]
    made, result = squeezed(call_text(call)), squeezed(call.result.content if call.result else "")
    is_due = mark.right_call is not None and mark.right_call.name == call.name
    return (
        is_due and mark.error_class not in _ANOTHER_CALL_IS_DUE,
        sum(quote in made for quote in quotes) + (call.name in mark.reason),
        len({*map(stem, name_words(call.name))} & {*map(stem, content_words(f"{mark.reason} {mark.policy}"))}),
        sum(quote in result for quote in quotes),
    )


def _brief(text: str) -> str:
    return text if len(text) <= _MAX_QUOTED else f"{text[:_MAX_QUOTED]}…"
