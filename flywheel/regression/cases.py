"""A case: a frozen question, and what is expected of the answer."""

import hashlib
from datetime import datetime
from functools import partial
from typing import Annotated, Any

import orjson
from pydantic import Field, PlainSerializer, PlainValidator

from flywheel.core.messages import Message, Tool, to_json_list
from flywheel.core.section import Section
from flywheel.scoring.expectation import Expectation
from flywheel.scoring.scorer import Situation
from flywheel.store.contents import encode

STEP = "step"
NO_CALL = "(no call)"
ANY_CALL = "(any call)"


def digest(value: Any) -> str:
    """Names a JSON value by its content, however a file happens to indent it."""
    return hashlib.sha256(encode(value)).hexdigest()[:20]


def encode_quickly(value: Any) -> bytes:
    """Several times as fast as `encode`, and the same bytes but for how a few floats are spelt."""
    try:
        return orjson.dumps(value)
    except TypeError:  # a lone surrogate, or an integer of more than 64 bits
        return encode(value)


def _parsed(kind: type[Message] | type[Tool], items: Any) -> list[Any]:
    """A list that is parsed already is not copied, since thousands of cases share a few tool lists."""
    if isinstance(items, list) and all(isinstance(item, kind) for item in items):
        return items
    if not isinstance(items, list | tuple) or not all(isinstance(item, dict | kind) for item in items):
        raise ValueError("it is not a list of objects, so write it as in a chat completion request")
    return [kind.from_json(item) if isinstance(item, dict) else item for item in items]


class Provenance(Section):
    # confirmed, corrected or fault for a promoted step; the format's name for an imported case.
    origin: str
    step_id: str | None = None
    source_id: str | None = None
    model: str | None = None
    prompt_version: str | None = None
    agent: str | None = None
    labelled_by: str | None = None
    label_source: str | None = None
    taxonomy_version: str | None = None


class Case(Section):
    id: str  # stays the same from version to version
    kind: str = STEP
    conversation_id: str
    provenance: Provenance
    classes: tuple[str, ...] = ()
    critical: bool = False
    synthetic: bool = False
    clock: datetime | None = None
    expect: Expectation
    # Either may be given in OpenAI's JSON, and is dumped so.
    messages: Annotated[list[Message], PlainValidator(partial(_parsed, Message)), PlainSerializer(to_json_list)]
    tools: Annotated[list[Tool], PlainValidator(partial(_parsed, Tool)), PlainSerializer(to_json_list)]
    writes: tuple[str, ...] = ()  # the tools with side effects
    task: dict[str, Any] = Field(default_factory=dict)  # what a kind other than "step" needs
    checks: dict[str, Any] = Field(default_factory=dict)  # what such a kind expects of a transcript, beside `expect`
    # A digest of what a candidate is asked. A reply stays good while this does, whatever is expected of it.
    question: str = ""

    def model_post_init(self, context: Any) -> None:
        if not self.question:
            asked = [self.kind, self.messages, self.tools, self.task, self.clock and self.clock.isoformat()]
            object.__setattr__(self, "question", digest(asked))

    @property
    def content(self) -> str:
        """A digest of what was written, whatever the case's id and tools are."""
        return digest(self.model_dump(include={"messages", "expect", "task", "checks"}, exclude_defaults=True))

    @property
    def situation(self) -> Situation:
        return Situation.of(self.tools, self.writes, self.messages)

    @property
    def tool_names(self) -> tuple[str, ...]:
        """The tools that the case is about: those it expects, or else those it forbids."""
        answers = self.expect.answers or self.expect.forbidden
        names = tuple(sorted({call.name for answer in answers[:1] for call in answer}))
        return names or ((NO_CALL,) if self.expect.answers or self.expect.not_said else (ANY_CALL,))

    @property
    def lacks_answer(self) -> bool:
        """Whether it knows a fault and no right reply, so that avoiding the fault proves nothing."""
        is_fault = self.provenance.origin == "fault" or self.expect.forbidden_class is not None
        return is_fault and not self.expect.answers

    @property
    def judges_calls(self) -> bool:
        """A code case, say, is judged by its outcome alone."""
        return self.kind == STEP or bool(self.expect.answers)

    @property
    def group(self) -> tuple[str, str]:
        """The tool and error class that a set is balanced over."""
        return self.tool_names[0], min(self.classes, default="")


def hash_fraction(text: str) -> float:
    """A stable number in [0, 1) for an id."""
    return int(digest(text)[:12], 16) / 16**12
