"""What a detector is, and how several detectors' results are put together."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from flywheel.models.embedder import Vectors
from flywheel.records import Finding, Step

Conversations = Sequence[Sequence[Step]]
Signals = dict[str, float]

_FINDINGS_PER_CHECK = 3


@dataclass(frozen=True, slots=True)
class Detection:
    """What one detector saw in one step."""

    findings: Sequence[Finding] = ()
    signals: Signals = field(default_factory=dict)
    vector: Vectors | None = None  # a unit vector, for finding similar steps


class Detector(Protocol):
    """The labelling stage caches each conversation's results until it changes, or `version` or its input does."""

    @property
    def name(self) -> str: ...

    @property
    def version(self) -> str:
        """Changes with whatever changes the results: a declared number for our code, a hash for the user's files."""

    @property
    def input_versions(self) -> Mapping[str, str]:
        """By conversation id, the version of what it reads besides that conversation, such as a stored answer."""
        return {}

    def detect(self, conversations: Conversations) -> Mapping[str, Detection]:
        """By step id. A step in which it saw nothing may be left out."""


@dataclass(frozen=True, slots=True)
class DetectedStep:
    """A step with all that the detectors saw in it."""

    step: Step
    findings: list[Finding]
    signals: Signals
    vector: Vectors

    @property
    def checks(self) -> set[str]:
        return {finding.check for finding in self.findings}


def merge(conversations: Conversations, results: Sequence[Mapping[str, Detection]]) -> list[DetectedStep]:
    """Every step, with each detector's findings and signals, and the first vector that any gave."""
    merged = []
    for step in (step for conversation in conversations for step in conversation):
        found = [result[step.id] for result in results if step.id in result]
        merged.append(
            DetectedStep(
                step,
                _few_of_each(finding for each in found for finding in each.findings),
                {name: value for each in found for name, value in each.signals.items()},
                next((each.vector for each in found if each.vector is not None), np.zeros(0, np.float32)),
            )
        )
    return merged


def _few_of_each(findings: Iterable[Finding]) -> list[Finding]:
    counts: Counter[tuple[str, str]] = Counter()
    kept = []
    for finding in dict.fromkeys(findings):
        counts[finding.check, finding.error_class] += 1
        if counts[finding.check, finding.error_class] <= _FINDINGS_PER_CHECK:
            kept.append(finding)
    return kept
