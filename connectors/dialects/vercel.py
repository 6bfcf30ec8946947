"""The Vercel AI SDK's own `ai.*` attributes, up to version 6. Version 7 follows the GenAI conventions."""

from collections.abc import Sequence

from flywheel.core.json_values import Json, as_name, first
from flywheel.core.messages import with_calls
from flywheel.spans.dialect import ModelCall, Reading, Recorded, ToolRun
from flywheel.spans.memo import Memo
from flywheel.spans.records import Attributes, LogRecord, Span

from .content import (
    clean_arguments,
    clean_result,
    history_in,
    items_in,
    name_in,
    reply_in,
    tools_in,
    usage_in,
    with_reasoning,
)
from .limits import length_limit, uncut


def read(span: Span, logs: Sequence[LogRecord], memo: Memo) -> Reading | None:
    attributes = span.attributes
    operation = as_name(attributes.get("ai.operationId"))
    if operation == "ai.toolCall":
        return _tool_run(attributes)
    if not operation.endswith((".doGenerate", ".doStream")):
        return None
    inputs = items_in(attributes.get("ai.prompt.messages"), memo.extended)
    tools = items_in(attributes.get("ai.prompt.tools"))
    if tools is None and inputs and not span.dropped_attributes:
        tools = Recorded([])  # they are recorded whenever the messages are
    is_cut = inputs is not None and not inputs.is_whole
    usage = usage_in(
        attributes,
        ("ai.usage.inputTokens", "ai.usage.promptTokens"),
        ("ai.usage.outputTokens", "ai.usage.completionTokens"),
    )
    return ModelCall(
        history=history_in(inputs, memo),
        tools=tools_in(tools, memo),
        reply=_reply(attributes),
        model=name_in(attributes, "ai.response.model", "ai.model.id"),
        usage=usage,
        output_tokens_with_reasoning=with_reasoning(
            usage, attributes.get("ai.usage.reasoningTokens"), attributes.get("ai.usage.totalTokens")
        ),
        finish_reason=name_in(attributes, "ai.response.finishReason"),
        response_id=name_in(attributes, "ai.response.id"),
        length_limit=len(as_name(attributes["ai.prompt.messages"])) if is_cut else None,
    )


def _reply(attributes: Attributes) -> Recorded[Json] | None:
    text = first(attributes, "ai.response.text", "ai.response.object")
    calls = items_in(attributes.get("ai.response.toolCalls"))
    if text is None and calls is None:
        return None
    message = with_calls({"role": "assistant", "parts": text}, calls.value if calls else [])
    return reply_in(Recorded([message], is_whole=calls is None or calls.is_whole))


def _tool_run(attributes: Attributes) -> ToolRun:
    arguments = first(attributes, "ai.toolCall.args", "ai.toolCall.input")
    result = first(attributes, "ai.toolCall.result", "ai.toolCall.output")
    limit = length_limit(attributes.values(), [arguments, result])
    return ToolRun(
        name=as_name(attributes.get("ai.toolCall.name")),
        call_id=as_name(attributes.get("ai.toolCall.id")),
        arguments=clean_arguments(uncut(arguments, limit)),
        result=clean_result(uncut(result, limit)),
    )
