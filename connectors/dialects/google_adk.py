"""Google ADK's own `gcp.vertex.agent.*` attributes, which hold Gemini's request and response as JSON."""

from collections.abc import Sequence

from flywheel.core.json_text import parse_loosely
from flywheel.core.json_values import as_dict, as_name
from flywheel.spans.dialect import Reading, ToolRun
from flywheel.spans.memo import Memo
from flywheel.spans.records import LogRecord, Span

from . import genai
from .content import clean_arguments, clean_result
from .payloads import read_exchange


def read(span: Span, logs: Sequence[LogRecord], memo: Memo) -> Reading | None:
    attributes = span.attributes
    if "gcp.vertex.agent.tool_call_args" in attributes:
        # With content capture off, each of these attributes is an empty object.
        result = attributes.get("gcp.vertex.agent.tool_response")
        if not genai.is_tool_run(span) or not parse_loosely(result):
            return None
        return ToolRun(
            name=as_name(attributes.get("gen_ai.tool.name")),
            arguments=clean_arguments(attributes["gcp.vertex.agent.tool_call_args"]),
            result=clean_result(result),
        )
    request = as_dict(parse_loosely(attributes.get("gcp.vertex.agent.llm_request")))
    if not request:
        return None
    return read_exchange(request, as_dict(parse_loosely(attributes.get("gcp.vertex.agent.llm_response"))), memo)
