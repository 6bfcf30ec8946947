"""A quick reading of spans for the keep rules: which tools were called, and did anything go wrong?

This runs on all traffic, so it reads only a model's reply and the newest tool results. A mistake here costs a little
volume or a missed trace, and never biases a rate. The thorough reading happens on the server.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from opentelemetry.trace import StatusCode

from flywheel.core.attributes import FEEDBACK, SAMPLED_BY_SDK
from flywheel.core.json_values import first
from flywheel.sdk.items import Item, events_of
from flywheel.sdk.shapes import MODEL_ROLES, calls_in, holds_failure, newest_results_fail, schemas_in
from flywheel.sdk.validity import is_valid_call

Attributes = Mapping[str, Any]

_MODEL_PREFIXES = ("gen_ai.", "llm.", "ai.", "openinference.", "traceloop.", "flywheel.")
_TOOL_NAME_KEYS = ("gen_ai.tool.name", "ai.toolCall.name", "tool.name", "traceloop.entity.name")
_TOOL_RESULT_KEYS = ("gen_ai.tool.call.result", "ai.toolCall.result", "output.value", "traceloop.entity.output")
_HISTORY_KEYS = ("gen_ai.input.messages", "ai.prompt.messages")
_REPLY_KEYS = ("gen_ai.output.messages", "ai.response.toolCalls")
_FLAT_HISTORIES = ("llm.input_messages.{}.message.", "gen_ai.prompt.{}.")
_FLAT_CALLS = (
    "llm.output_messages.0.message.tool_calls.{}.tool_call.function.",
    "gen_ai.completion.0.tool_calls.{}.",
    "gen_ai.completion.{}.function_call.",
)
_FLAT_MARKERS = frozenset(
    ("llm.output_messages.0.message.role", "gen_ai.completion.0.role", "gen_ai.completion.0.finish_reason")
) | {pattern.format(0) + "role" for pattern in _FLAT_HISTORIES}
_FLAT_MARKERS |= {pattern.format(0) + "name" for pattern in _FLAT_CALLS}
_MAX_DROPPED_MESSAGES = 300
_MODEL_OPERATIONS = ("chat", "text_completion", "generate_content")


@dataclass(slots=True)
class Evidence:
    tools: set[str] = field(default_factory=set)
    is_faulty: bool = False
    has_model_call: bool = False
    has_feedback: bool = False
    open_calls: int = 0  # made by the last reply, with no tool span seen
    _newest_logged_result_failed: bool = False

    @classmethod
    def of(cls, items: Iterable[Item]) -> "Evidence":
        evidence = cls()
        for item in items:
            try:
                evidence._read(item)
            except (TypeError, ValueError, AttributeError, RecursionError):
                continue  # a shape that we do not know shows no fault, and is sampled like the rest
        return evidence

    def extend(self, later: "Evidence") -> None:
        self.tools |= later.tools
        self.is_faulty |= later.is_faulty
        self.has_feedback |= later.has_feedback
        if later.has_model_call:
            self.has_model_call, self.open_calls = True, later.open_calls

    def _read(self, item: Item) -> None:
        attributes = item.attributes
        if FEEDBACK in attributes:
            self.has_feedback = True
            self.is_faulty |= float(attributes[FEEDBACK]) < 0
        if item.is_log:
            record = item.source.log_record
            self._read_event(event_name(record), attributes, record.body)
        elif _is_tool_span(attributes):
            self._read_tool(attributes, item.source.status.status_code is StatusCode.ERROR)
        else:
            self._read_model_call(attributes, item.source)
            for event in events_of(item.source):
                self._read_event(event.name, event.attributes or {}, event.attributes)

    def _read_tool(self, attributes: Attributes, has_failed: bool) -> None:
        self.open_calls = max(self.open_calls - 1, 0)
        self.is_faulty |= has_failed or "error.type" in attributes or attributes.get("gen_ai.tool.status") == "error"
        if name := first(attributes, *_TOOL_NAME_KEYS):
            self.tools.add(str(name))
        self.is_faulty = self.is_faulty or holds_failure(first(attributes, *_TOOL_RESULT_KEYS))

    def _read_model_call(self, attributes: Attributes, span: Any = None) -> None:
        history, reply = first(attributes, *_HISTORY_KEYS), first(attributes, *_REPLY_KEYS)
        is_flat = not _FLAT_MARKERS.isdisjoint(attributes)
        is_complete = not (is_flat and span and span.dropped_attributes)
        if attributes.get("openinference.span.kind") == "LLM":
            # The request as sent has the error flags, and outlives the flat copy when attributes are dropped.
            history = history or attributes.get("input.value")
            reply = reply or (None if is_complete else attributes.get("output.value"))
        if history is None and reply is None and not is_flat:
            self.has_model_call |= attributes.get("gen_ai.operation.name") in _MODEL_OPERATIONS
            return
        calls = (list(_flat_calls(attributes)) if is_flat else []) or calls_in(reply)
        schemas = _offered_tools(attributes) if calls else {}
        # Where attributes were dropped, a tool that is not listed may still have been offered.
        self._read_calls(calls, schemas if is_complete else {**{name: None for name, _ in calls}, **schemas})
        self.is_faulty = self.is_faulty or newest_results_fail(history)
        self.is_faulty = self.is_faulty or (is_flat and _flat_results_fail(attributes, is_complete))

    def _read_calls(self, calls: list[tuple[str, Any]], schemas: Mapping[str, Any]) -> None:
        self.has_model_call, self.open_calls = True, len(calls)
        for name, arguments in calls:
            self.tools.add(name)
            self.is_faulty = self.is_faulty or not is_valid_call(name, arguments, schemas)

    def _read_event(self, name: str, attributes: Attributes, body: Any) -> None:
        """Some producers write one event for each message of the history, and then one for the reply."""
        if name == "gen_ai.tool.message":
            self._newest_logged_result_failed |= isinstance(body, Mapping) and holds_failure(body.get("content"))
        elif name == "gen_ai.assistant.message":
            self._newest_logged_result_failed = False
        elif name == "gen_ai.choice":
            self.is_faulty |= self._newest_logged_result_failed
            self._read_calls(calls_in(body.get("message")), {})
        elif name.startswith("gen_ai."):
            self._read_model_call(attributes)


def is_about_a_model(item: Item) -> bool:
    return (
        item.is_log
        or any(key.startswith(_MODEL_PREFIXES) and key != SAMPLED_BY_SDK for key in item.attributes)
        or any(event.name.startswith(_MODEL_PREFIXES) for event in events_of(item.source))
    )


def event_name(record: Any) -> str:
    return str(getattr(record, "event_name", None) or (record.attributes or {}).get("event.name") or "")


def _is_tool_span(attributes: Attributes) -> bool:
    return (
        attributes.get("gen_ai.operation.name") == "execute_tool"
        or attributes.get("openinference.span.kind") == "TOOL"
        or attributes.get("traceloop.span.kind") == "tool"
        or "ai.toolCall.name" in attributes
    )


def _numbered(attributes: Attributes, pattern: str, leaf: str, number: int = 0) -> Iterator[str]:
    """The prefixes of a list that was flattened into attributes."""
    while (prefix := pattern.format(number)) + leaf in attributes:
        yield prefix
        number += 1


def _flat_calls(attributes: Attributes) -> Iterator[tuple[str, Any]]:
    for pattern in _FLAT_CALLS:
        for prefix in _numbered(attributes, pattern, "name"):
            yield str(attributes[prefix + "name"]), attributes.get(prefix + "arguments")


def _flat_results_fail(attributes: Attributes, is_complete: bool) -> bool:
    for pattern in _FLAT_HISTORIES:
        # Older versions of OpenTelemetry drop the first attributes, so the history may begin anywhere.
        starts = range(1 if is_complete else _MAX_DROPPED_MESSAGES)
        start = next((number for number in starts if pattern.format(number) + "role" in attributes), 0)
        for prefix in reversed(list(_numbered(attributes, pattern, "role", start))):
            role = attributes[prefix + "role"]
            if role in MODEL_ROLES:
                break
            is_result = role == "tool" or prefix + "tool_call_id" in attributes
            if is_result and holds_failure(attributes.get(prefix + "content")):
                return True
    return False


def _offered_tools(attributes: Attributes) -> Mapping[str, Any]:
    """Each tool's schema by its name; empty if the span does not say."""
    if "llm.tools.0.tool.json_schema" in attributes:
        prefixes = _numbered(attributes, "llm.tools.{}.tool.", "json_schema")
        return schemas_in("[" + ",".join([attributes[prefix + "json_schema"] for prefix in prefixes]) + "]")
    if definitions := first(attributes, "gen_ai.tool.definitions", "ai.prompt.tools"):
        return schemas_in(definitions)
    functions = _numbered(attributes, "llm.request.functions.{}.", "name")
    return {attributes[prefix + "name"]: attributes.get(prefix + "parameters") for prefix in functions}
