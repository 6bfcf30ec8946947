"""OpenTelemetry's GenAI conventions, with messages as lists of parts on the span, a span event or a log record."""

from collections.abc import Sequence
from typing import Any

from flywheel.core.json_text import parse_loosely, parse_start
from flywheel.core.json_values import Json, as_dict, as_list, as_name, first
from flywheel.core.markers import SUMMARY
from flywheel.spans.dialect import AgentRun, ModelCall, Reading, Recorded, ToolRun
from flywheel.spans.memo import Memo
from flywheel.spans.records import Attributes, LogRecord, Span

from .content import (
    Convert,
    clean_arguments,
    clean_result,
    definition_of,
    history_in,
    instructions_in,
    items_in,
    name_in,
    reply_in,
    rewritten,
    sums_up_calls,
    tools_in,
    usage_in,
    verbatim,
    with_reasoning,
)
from .limits import length_limit, uncut

REASONING_TOKENS = (
    "gen_ai.usage.reasoning.output_tokens",
    "gen_ai.usage.reasoning_tokens",
    "gen_ai.usage.experimental.reasoning_tokens",
    "gen_ai.usage.details.thoughts_tokens",
    "llm.usage.reasoning_tokens",
)
TOTAL_TOKENS = ("gen_ai.usage.total_tokens", "llm.usage.total_tokens")

_MODEL_OPERATIONS = ("chat", "generate_content", "text_completion")
_DETAILS = "gen_ai.client.inference.operation.details"
_DOCUMENTS = (
    "gen_ai.input.messages",
    "gen_ai.output.messages",
    "gen_ai.tool.definitions",
    "gen_ai.system_instructions",
)


def read(span: Span, logs: Sequence[LogRecord], memo: Memo) -> Reading | None:
    operation = span.attributes.get("gen_ai.operation.name")
    if is_tool_run(span):
        return _tool_run(span.attributes)
    if operation == "invoke_agent":
        return _agent_run(_with_details(span, logs), memo)
    if is_model_call(span):
        # Flywheel's own SDK passes arguments on as the model wrote them.
        convert = verbatim if span.scope.startswith("flywheel") else rewritten
        return _model_call(_with_details(span, logs), memo, convert)
    return None


def is_model_call(span: Span) -> bool:
    attributes = span.attributes
    if operation := attributes.get("gen_ai.operation.name"):
        return operation in _MODEL_OPERATIONS
    # Early versions of the conventions had no operation name.
    return "gen_ai.response.finish_reasons" in attributes or "gen_ai.output.messages" in attributes


def is_tool_run(span: Span) -> bool:
    attributes = span.attributes
    operation = attributes.get("gen_ai.operation.name")
    is_summary = sums_up_calls(attributes.get("gen_ai.tool.name"))
    return (operation == "execute_tool" or (not operation and "gen_ai.tool.name" in attributes)) and not is_summary


def _with_details(span: Span, logs: Sequence[LogRecord]) -> Attributes:
    """The span's attributes, with those of its details events wherever the span's own are missing or cut."""
    records = [event.attributes for event in span.events if event.name == _DETAILS]
    records += [as_dict(log.body) | log.attributes for log in logs if log.event_name == _DETAILS]
    if not records:
        return span.attributes
    details = {key: value for record in records for key, value in record.items()}
    better = {key: details[key] for key in _DOCUMENTS if key in details and not parse_loosely(span.attributes.get(key))}
    return details | span.attributes | better


def _model_call(attributes: Attributes, memo: Memo, convert: Convert) -> ModelCall:
    inputs = items_in(attributes.get("gen_ai.input.messages"), memo.extended)
    outputs = _outputs(attributes)
    tools = items_in(attributes.get("gen_ai.tool.definitions"), memo.parsed)
    is_cut = any(items and not items.is_whole for items in (inputs, outputs, tools))
    reasons = attributes.get("gen_ai.response.finish_reasons")
    reason = next(iter(as_list(parse_loosely(reasons))), reasons)
    if not reason and outputs and outputs.value:
        reason = as_dict(outputs.value[-1]).get("finish_reason")
    history = history_in(inputs, memo, convert, attributes.get("gen_ai.system_instructions"))
    if history and attributes.get("gen_ai.conversation.compacted") is True:
        # Unless the summary is here, nothing says that the model saw only what was recorded.
        history.is_whole &= any(as_name(message.get("content")).startswith(SUMMARY) for message in history.value)
    usage = usage_in(
        attributes,
        ("gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens"),
        ("gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens"),
    )
    return ModelCall(
        history=history,
        tools=tools_in(tools, memo),
        reply=reply_in(outputs, convert),
        model=name_in(attributes, "gen_ai.response.model", "gen_ai.request.model"),
        usage=usage,
        output_tokens_with_reasoning=with_reasoning(
            usage, first(attributes, *REASONING_TOKENS), first(attributes, *TOTAL_TOKENS)
        ),
        finish_reason=as_name(reason) or None,
        response_id=name_in(attributes, "gen_ai.response.id"),
        previous_response_id=name_in(attributes, "gen_ai.request.previous_response.id"),
        length_limit=length_limit(attributes.values(), map(attributes.get, _DOCUMENTS)) if is_cut else None,
    )


def _outputs(attributes: Attributes) -> Recorded[list[Any]] | None:
    value = attributes.get("gen_ai.output.messages")
    outputs = items_in(value)
    if outputs and not outputs.is_whole and not outputs.value and isinstance(value, str):
        return _start_of_reply(as_dict(next(iter(as_list(parse_start(value))), None)))
    if outputs and attributes.get("gen_ai.request.choice.count") not in (None, 1):
        return Recorded(outputs.value[:1])  # applications act on the first choice
    return outputs


def _start_of_reply(message: Json) -> Recorded[list[Any]]:
    """A reply cut short keeps the parts before the cut."""
    parts = as_list(message.get("parts"))
    if parts and next(reversed(message)) != "parts":
        return Recorded([message])
    return Recorded([{"role": "assistant", "parts": parts[:-1]}], is_whole=False)


def _tool_run(attributes: Attributes) -> ToolRun:
    name = as_name(attributes.get("gen_ai.tool.name"))
    # The second names are Pydantic AI's, from before the conventions had any.
    arguments = first(attributes, "gen_ai.tool.call.arguments", "tool_arguments")
    result = first(attributes, "gen_ai.tool.call.result", "tool_response")
    limit = length_limit(attributes.values(), [arguments])
    return ToolRun(
        name=name,
        call_id=as_name(attributes.get("gen_ai.tool.call.id")),
        arguments=clean_arguments(uncut(arguments, limit)),
        result=clean_result(uncut(result, limit)),
        has_failed=first(attributes, "gen_ai.tool.status", "tool.status") == "error",
        definition=definition_of(
            name, attributes.get("gen_ai.tool.description"), attributes.get("gen_ai.tool.json_schema")
        ),
    )


def _agent_run(attributes: Attributes, memo: Memo) -> AgentRun:
    tools = items_in(attributes.get("gen_ai.tool.definitions"), memo.parsed)
    if tools is None and (tools := items_in(attributes.get("gen_ai.agent.tools"))):
        tools.value = [{"name": name} for name in tools.value]
    # The second name is Strands', from before it followed the conventions.
    instructions = first(attributes, "gen_ai.system_instructions", "system_prompt")
    return AgentRun(tools_in(tools, memo), instructions_in(instructions, memo))
