"""The records that every stage shares."""

from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from typing import Any, Literal

from flywheel.core.messages import Call, Message, Tool

Verdict = Literal["ok", "error", "cannot_tell"]
LabelSource = Literal["rule", "model", "person", "imported"]  # the last is another tool's annotation


class Gap(StrEnum):
    """What a producer left out or cut. A step is never accused of what a gap hides."""

    HISTORY = "input messages missing or cut"
    TOOLS = "tool definitions missing or cut"
    OUTPUT = "model output missing or cut"
    ARGUMENTS = "call arguments missing or cut"
    RESULTS = "tool results missing or cut"
    MEDIA = "pictures, sound or files dropped"


@dataclass(frozen=True, slots=True)
class Usage:
    input_tokens: int | None = None
    output_tokens: int | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Step:
    """One model decision: what it saw, what it said and called, and the results."""

    id: str  # made from the producer's ids, never from text that scrubbing may change
    conversation_id: str
    index: int = 0  # order in the conversation; the store renumbers it by start time when steps arrive late
    source_id: str | None = None
    model: str | None = None
    # Steps of one conversation share their messages and their list of tools, so never change a list in place.
    messages: list[Message] = field(default_factory=list)
    tools: list[Tool] | None = None  # None: not recorded; []: none were offered
    text: str | None = None
    calls: tuple[Call, ...] = ()
    usage: Usage | None = None
    gaps: tuple[Gap, ...] = ()
    started_at: datetime | None = None  # the trace's own clock, in UTC
    stored_at: datetime | None = None  # set by the store
    duration_ms: float | None = None
    trace_id: str | None = None
    producer: str | None = None
    service: str | None = None
    prompt_version: str | None = None
    agent: str | None = None  # which of the application's agents took the step
    user_id: str | None = None
    feedback: float | None = None  # below zero is negative
    metadata: dict[str, Any] = field(default_factory=dict)
    probability: float = 1.0  # of this step having been kept, by all sampling together
    conversation_probability: float | None = 1.0  # None unless the hash kept the whole conversation

    @property
    def weight(self) -> float:
        """How many steps of the real traffic this one stands for."""
        return 1 / self.probability


@dataclass(frozen=True, slots=True)
class Finding:
    error_class: str
    evidence: str
    check: str
    subject: str = ""  # the tool and parameter that it is about, for clustering; pre-labels do not keep it
    cause: str = ""  # the policy's sentence that was broken, or else the judge's short reason


@dataclass(frozen=True, slots=True)
class Prelabel:
    step_id: str
    p_error: float
    findings: tuple[Finding, ...] = ()
    error_class: str | None = None
    cluster_id: str | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Label:
    """A verdict and where it came from. Labels are appended, never changed."""

    step_id: str
    verdict: Verdict
    source: LabelSource
    author: str  # the person, or the rule or model that decided
    classes: tuple[str, ...] = ()
    correction: tuple[Call, ...] | None = None  # (): no call was due
    note: str | None = None
    taxonomy_version: str | None = None
    created_at: datetime | None = None  # set by the store


@dataclass(frozen=True, slots=True)
class Mark:
    """A fault that the judge sees in a step. Its quotes were found in the conversation."""

    error_class: str
    confidence: float
    reason: str
    quotes: tuple[str, ...] = ()
    policy: str = ""  # the sentence of the agent's instructions that the step breaks
    right_call: Call | None = None


@dataclass(frozen=True, slots=True)
class Judgement:
    """What the judge said of a step that it read. With no marks, it found the step sound."""

    step_id: str
    marks: tuple[Mark, ...] = ()
    version: str = ""  # of the judge: its model and prompt

    @property
    def confidence(self) -> float:
        """That the step is a fault."""
        return max((mark.confidence for mark in self.marks), default=0.0)
