"""OpenInference: numbered attributes, and often the whole request and response in `input.value` and `output.value`."""

from collections.abc import Sequence
from typing import Any

from flywheel.core.json_text import parse_loosely
from flywheel.core.json_values import Json, as_dict, as_name, first
from flywheel.core.messages import with_calls
from flywheel.spans.dialect import ModelCall, Reading, Recorded, ToolRun, merge_calls
from flywheel.spans.memo import Memo
from flywheel.spans.records import Attributes, LogRecord, Span

from .content import (
    clean_arguments,
    clean_result,
    definition_of,
    history_in,
    name_in,
    reply_in,
    rewritten,
    sums_up_calls,
    tools_in,
    usage_in,
    with_reasoning,
)
from .flat import FlatSpan, numbered
from .limits import length_limit, uncut
from .payloads import read_exchange

_INPUTS, _OUTPUTS, _TOOLS = "llm.input_messages.", "llm.output_messages.", "llm.tools."
_CONTENT = (_INPUTS, _OUTPUTS, _TOOLS, "llm.token_count.", "llm.finish_reason")


def read(span: Span, logs: Sequence[LogRecord], memo: Memo) -> Reading | None:
    attributes = span.attributes
    kind = as_name(attributes.get("openinference.span.kind")).upper()
    if kind == "TOOL":
        return None if sums_up_calls(attributes.get("tool.name")) else _tool_run(span)
    # The kind is written last, so the limit on attributes may have dropped it.
    if kind != "LLM" and (kind or f"{_INPUTS}0.message.role" not in attributes):
        return None
    request = parse_loosely(attributes.get("input.value"))
    response = _response(parse_loosely(attributes.get("output.value")))
    if isinstance(request, list) and response.get("object") == "response":
        request = {"input": request}
    usage = usage_in(attributes, ("llm.token_count.prompt",), ("llm.token_count.completion",))
    summary = ModelCall(
        model=name_in(attributes, "llm.response.model_name", "llm.model_name", "llm.request.model_name"),
        usage=usage,
        output_tokens_with_reasoning=with_reasoning(
            usage,
            attributes.get("llm.token_count.completion_details.reasoning"),
            attributes.get("llm.token_count.total"),
        ),
        finish_reason=name_in(attributes, "llm.finish_reason"),
    )
    call = merge_calls([summary, read_exchange(as_dict(request), response, memo)])
    if all(part and part.is_whole for part in (call.history, call.reply, call.tools)) and _has_its_tools(call, span):
        return call
    return merge_calls([call, _flat_call(span, memo)])


def _response(output: Any) -> Json:
    """The OpenAI Agents SDK records a streamed chat completion as one listed Response, with a fake id and no tools."""
    if isinstance(output, list) and len(output) == 1 and as_dict(output[0]).get("object") == "response":
        return {key: output[0].get(key) for key in ("output", "usage")}
    return as_dict(output)


def _has_its_tools(call: ModelCall, span: Span) -> bool:
    return bool(call.tools and call.tools.value) or f"{_TOOLS}0.tool.json_schema" not in span.attributes


def _flat_call(span: Span, memo: Memo) -> ModelCall:
    attributes = span.attributes
    documents = [attributes.get("input.value"), attributes.get("output.value")]
    limit = length_limit(attributes.values(), documents)
    flat = FlatSpan(span, _INPUTS, _CONTENT, limit)
    settings = as_dict(memo.parsed(attributes.get("llm.invocation_parameters")))
    outputs, tools = flat.items(_OUTPUTS), flat.items(_TOOLS)
    if outputs and settings.get("n") not in (None, 1):
        outputs.value = outputs.value[:1]
    if tools:
        tools.value = [_definition(fields, memo) for fields in tools.value]
    if (tools is None or not tools.is_whole) and isinstance(settings.get("tools"), list):
        tools = Recorded(settings["tools"])
    return ModelCall(
        history=history_in(flat.items(_INPUTS), memo, _messages),
        reply=reply_in(outputs, _messages),
        tools=tools_in(tools, memo),
        model=name_in(settings, "model"),
        previous_response_id=name_in(settings, "previous_response_id"),
        length_limit=limit,
    )


def _definition(fields: Attributes, memo: Memo) -> Any:
    """`tool.json_schema` holds the whole definition or, beside `tool.name`, only the parameters."""
    written = first(fields, "tool.json_schema", "tool.parameters")
    if "tool.name" not in fields:
        return written
    schema = as_dict(memo.parsed(written))
    if written is not None and not ("properties" in schema or as_name(schema.get("type")).lower() == "object"):
        return {"name": fields["tool.name"]} | schema if schema else written
    return {"name": fields["tool.name"], "description": fields.get("tool.description"), "parameters": written}


def _messages(fields: Attributes) -> list[Json] | None:
    role, result_id = fields.get("message.role"), fields.get("message.tool_call_id")
    if result_id and role in ("assistant", "model"):
        return None  # two messages under one number, as Google ADK's instrumentor writes after parallel calls
    parts = list(numbered(fields, "message.contents.").values())
    calls = list(numbered(fields, "message.tool_calls.").values())
    calls = calls or [part for part in parts if "tool_call.function.name" in part]
    content = fields.get("message.content")
    if content is None and parts:
        content = [
            {"type": part.get("message_content.type", "text"), "content": part.get("message_content.text")}
            for part in parts
            if part.get("message_content.type") != "tool_use"
            and not as_name(part.get("message_content.type")).endswith("_tool_result")
        ]
    message = {
        # Anthropic's results are in the user's turn.
        "role": "tool" if result_id and role == "user" else role,
        "parts": content,
        "name": fields.get("message.name"),
        "tool_call_id": result_id,
    }
    if "message.function_call_name" in fields:
        message["function_call"] = _call(
            fields, "", "message.function_call_name", "message.function_call_arguments_json"
        )
    keys = "tool_call.id", "tool_call.function.name", "tool_call.function.arguments"
    return rewritten(with_calls(message, [_call(call, *keys) for call in calls]))


def _call(fields: Attributes, *keys: str) -> dict[str, Any]:
    return {name: fields.get(key) for name, key in zip(("id", "name", "arguments"), keys, strict=True)}


def _tool_run(span: Span) -> ToolRun:
    attributes = span.attributes
    name = name_in(attributes, "tool.name") or span.name
    limit = length_limit(attributes.values())
    message = _result_message(uncut(attributes.get("output.value"), limit))
    metadata = as_dict(parse_loosely(attributes.get("metadata")))
    schema = as_dict(parse_loosely(attributes.get("tool.parameters")))
    return ToolRun(
        name=name,
        call_id=name_in(attributes, "tool.id", "tool_call.id")
        or as_name(message.get("tool_call_id") or metadata.get("lc_tool_call_id")),
        arguments=clean_arguments(uncut(attributes.get("input.value"), limit)),
        result=clean_result(message["content"]),
        has_failed=message.get("status") == "error",
        # Some instrumentors put the arguments, not the schema, in `tool.parameters`.
        definition=definition_of(name, attributes.get("tool.description"), schema) if "properties" in schema else None,
    )


def _result_message(output: Any) -> dict[str, Any]:
    """LangChain's tools return a whole message, and Google ADK's a function response."""
    wrapper = as_dict(parse_loosely(output))
    if wrapper.keys() == {"id", "name", "response"}:
        return {"tool_call_id": wrapper["id"], "content": wrapper["response"]}
    message = as_dict(first(wrapper, "data", "kwargs")) or wrapper
    return message if message.keys() >= {"tool_call_id", "content"} else {"content": output}
