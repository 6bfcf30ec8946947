"""OpenLLMetry's numbered attributes, from before it took up the GenAI conventions, and its decorated tools."""

import re
from collections.abc import Sequence

from flywheel.core.json_text import parse_loosely
from flywheel.core.json_values import Json, as_dict, as_name, first
from flywheel.core.messages import with_calls
from flywheel.spans.dialect import ModelCall, Reading, ToolRun
from flywheel.spans.memo import Memo
from flywheel.spans.records import Attributes, LogRecord, Span

from .content import (
    clean_arguments,
    clean_result,
    history_in,
    name_in,
    reply_in,
    rewritten,
    tools_in,
    usage_in,
    with_reasoning,
)
from .flat import FlatSpan, numbered
from .genai import REASONING_TOKENS, TOTAL_TOKENS
from .limits import length_limit, uncut

_INPUTS, _OUTPUTS, _TOOLS = "gen_ai.prompt.", "gen_ai.completion.", "llm.request.functions."
_CONTENT = (_INPUTS, _OUTPUTS, _TOOLS, "gen_ai.usage.", "gen_ai.response.")
_SIGNS = (f"{_INPUTS}0.role", f"{_OUTPUTS}0.role", f"{_OUTPUTS}0.finish_reason", f"{_TOOLS}0.name")
_PART_TYPES = re.compile(r"(input_|output_)?text|image(_url)?|\w*tool_(use|result)|thinking|compaction")


def read(span: Span, logs: Sequence[LogRecord], memo: Memo) -> Reading | None:
    attributes = span.attributes
    if attributes.get("traceloop.span.kind") == "tool":
        return _tool_run(attributes)
    kind = attributes.get("llm.request.type")
    if kind not in ("chat", "completion", "acompletion") and (kind or attributes.keys().isdisjoint(_SIGNS)):
        return None
    limit = length_limit(attributes.values(), [attributes.get("gen_ai.input.messages")])
    flat = FlatSpan(span, _INPUTS, _CONTENT, limit)
    outputs = flat.items(_OUTPUTS)
    if outputs:
        # Each choice of several has a finish reason. Otherwise the numbers count the parts of one reply.
        is_choice = all("finish_reason" in fields and fields.get("role") == "assistant" for fields in outputs.value)
        outputs.value = [{"role": "assistant"} | fields for fields in outputs.value[: 1 if is_choice else None]]
    usage = usage_in(
        attributes,
        ("gen_ai.usage.prompt_tokens", "gen_ai.usage.input_tokens"),
        ("gen_ai.usage.completion_tokens", "gen_ai.usage.output_tokens"),
    )
    return ModelCall(
        history=history_in(flat.items(_INPUTS), memo, _messages),
        reply=reply_in(outputs, _messages),
        tools=tools_in(flat.items(_TOOLS), memo),
        model=name_in(attributes, "gen_ai.response.model", "gen_ai.request.model"),
        usage=usage,
        output_tokens_with_reasoning=with_reasoning(
            usage, first(attributes, *REASONING_TOKENS), first(attributes, *TOTAL_TOKENS)
        ),
        finish_reason=name_in(attributes, f"{_OUTPUTS}0.finish_reason"),
        response_id=name_in(attributes, "gen_ai.response.id"),
        length_limit=limit,
    )


def _messages(fields: Attributes) -> list[Json] | None:
    if fields.get("role") == "thinking":
        return []
    content = fields.get("content")
    if isinstance(content, str) and content.startswith("[{"):
        parts = parse_loosely(content)
        if isinstance(parts, list) and all(_PART_TYPES.fullmatch(as_name(as_dict(part).get("type"))) for part in parts):
            content = parts
    calls = [*numbered(fields, "tool_calls.").values(), *([fields] if "function_call.name" in fields else [])]
    entries = [
        {
            "id": call.get("id"),
            "name": first(call, "function_call.name", "function.name", "name"),
            "arguments": first(call, "function_call.arguments", "function.arguments", "arguments"),
        }
        for call in calls
    ]
    message = {"role": fields.get("role"), "parts": content, "tool_call_id": fields.get("tool_call_id")}
    return rewritten(with_calls(message, entries))


def _tool_run(attributes: Attributes) -> ToolRun:
    limit = length_limit(attributes.values(), [attributes.get("traceloop.entity.output")])
    given = as_dict(parse_loosely(attributes.get("traceloop.entity.input")))
    result = uncut(attributes.get("traceloop.entity.output"), limit)
    # LangChain's callback wraps the arguments and the result, and the result may be a whole message.
    if "input_str" in given:
        arguments = first(given, "inputs", "input_str")
        result = as_dict(parse_loosely(result)).get("output")
    else:
        arguments = None if given.get("args") else given.get("kwargs")
    message = as_dict(as_dict(result).get("kwargs"))
    return ToolRun(
        name=name_in(attributes, "gen_ai.tool.name", "traceloop.entity.name") or "",
        call_id=as_name(message.get("tool_call_id") or as_dict(given.get("metadata")).get("lc_tool_call_id")),
        arguments=clean_arguments(arguments),
        result=clean_result(message.get("content", result)),
        has_failed=message.get("status") == "error",
    )
