"""Other tools' annotations: which are users' feedback, which become labels, and which steps they are about."""

import operator
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from flywheel.core.errors import FlywheelError
from flywheel.core.taxonomy import load_taxonomy
from flywheel.intake.scrubbing import scrub_labels
from flywheel.records import Label, Verdict
from flywheel.spans.history import Annotation
from flywheel.spans.traces import as_number
from flywheel.store.labels import append_labels
from flywheel.store.steps import stored_among
from flywheel.store.trace_steps import TimedStep, steps_of_traces
from flywheel.workspace import Workspace

USUAL_FEEDBACK = re.compile(r"(?i)thumb|^(user[ _-]?)?feedback$|^user[ _-]?(score|rating)$")

_GOOD = "1 true yes good correct right ok pass passed positive up like helpful thumbs_up 👍".split()
_BAD = "0 -1 false no bad incorrect wrong error fail failed negative down dislike unhelpful thumbs_down 👎".split()
_WORDS = dict.fromkeys(_GOOD, True) | dict.fromkeys(_BAD, False)
_COMPARISONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_CHOICE = re.compile(r"(.+?)\s*(?:(<=?|>=?|=)\s*(.*))?", re.DOTALL)
_ROUNDING_NS = 1_000_000  # some exports give times in milliseconds


class Extent(NamedTuple):
    """When a span ran."""

    trace_id: str
    start_ns: int
    end_ns: int
    tool: str | None  # that it ran


@dataclass(frozen=True, slots=True)
class Choice:
    """An annotation's name, and perhaps which of its values are bad: `stars<3`, or `outcome=wrong,unsafe`."""

    name: str
    comparison: str = ""
    values: str = ""

    @classmethod
    def parse(cls, text: str) -> "Choice":
        found = _CHOICE.fullmatch(text.strip())
        if not found or found[3] == "" or (found[2] in _COMPARISONS and as_number(found[3]) is None):
            raise FlywheelError(f"'{text}' chooses no annotation. Write NAME, 'NAME<3' or NAME=wrong,unsafe.")
        return cls(*found.groups(""))

    def is_good(self, annotation: Annotation) -> bool | None:
        """None if its value does not say."""
        score, label = annotation.score, _word(annotation.label)
        number = "" if score is None else f"{score:g}"
        if self.comparison == "=":
            return set(map(_word, self.values.split(","))).isdisjoint({label, number} - {""})
        if self.comparison:
            return None if score is None else not _COMPARISONS[self.comparison](score, float(self.values))
        return _WORDS.get(label, _WORDS.get(number))


def _word(text: str) -> str:
    return re.sub(r"[\s-]+(?=[^\W\d])", "_", text.strip().casefold())


def store_labels(workspace: Workspace, judged: Sequence[tuple[Annotation, Extent, bool]]) -> tuple[int, int]:
    """Says how many labels were new or changed, and how many annotations named no step."""
    with workspace.store.reading() as connection:
        traces = steps_of_traces(connection, {extent.trace_id for _, extent, _ in judged})
    opinions: dict[str, list[tuple[Annotation, bool]]] = defaultdict(list)
    unplaced = 0
    for annotation, extent, is_good in judged:
        steps = _steps_meant(traces.get(extent.trace_id, []), extent, is_good)
        unplaced += not steps
        for step in steps:
            opinions[step.id].append((annotation, is_good))
    version = load_taxonomy(workspace.home).version
    labels = scrub_labels(workspace, [_label(step_id, given, version) for step_id, given in opinions.items()])
    with workspace.store.writing() as connection:
        kept = stored_among(connection, opinions)  # an erasure may have come between
        return append_labels(connection, [label for label in labels if label.step_id in kept]), unplaced


def _steps_meant(steps: list[TimedStep], extent: Extent, is_good: bool) -> list[TimedStep]:
    """Praise for a turn covers its steps, but for those that needed another try. Blame must fall on one step."""
    if extent.tool is not None:
        callers = [step for step in steps if step.start_ns <= extent.start_ns and extent.tool in step.tool_names]
        # One good call says nothing of the others that were made beside it.
        return [step for step in callers[-1:] if not is_good or len(step.tool_names) == 1]
    inside = [
        step for step in steps if extent.start_ns <= step.start_ns and step.end_ns <= extent.end_ns + _ROUNDING_NS
    ]
    if len(inside) == 1:
        return inside
    return [step for step in inside if is_good and not step.has_tool_error]


def _label(step_id: str, given: list[tuple[Annotation, bool]], taxonomy_version: str) -> Label:
    # An annotation of the step's own span outranks one of the whole trace.
    given = [(annotation, is_good) for annotation, is_good in given if annotation.span_id] or given
    answers = {is_good for _, is_good in given}
    verdict: Verdict = "cannot_tell" if len(answers) > 1 else "ok" if True in answers else "error"
    return Label(
        step_id=step_id,
        verdict=verdict,
        source="imported",
        author=given[0][0].tool,
        note="\n".join(sorted({annotation.comment for annotation, _ in given} - {""})) or None,
        taxonomy_version=taxonomy_version,
    )
