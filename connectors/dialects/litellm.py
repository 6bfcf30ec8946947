"""LiteLLM's `raw_gen_ai_request` span: the provider's request and response, a field an attribute, as Python reprs."""

from collections.abc import Sequence

from flywheel.core.json_text import parse_loosely
from flywheel.spans.dialect import Reading
from flywheel.spans.memo import Memo
from flywheel.spans.records import LogRecord, Span

from .payloads import read_exchange

_STRUCTURED = ("contents", "choices", "candidates", "content", "output", "usage")


def read(span: Span, logs: Sequence[LogRecord], memo: Memo) -> Reading | None:
    if span.name != "raw_gen_ai_request":
        return None
    # Keys are llm.PROVIDER.FIELD.
    texts = {key.rpartition(".")[2]: value for key, value in span.attributes.items() if key.startswith("llm.")}
    fields = texts | {key: parse_loosely(texts.get(key)) for key in _STRUCTURED}
    fields |= {"messages": memo.extended(texts.get("messages")), "tools": memo.parsed(texts.get("tools"))}
    call = read_exchange(fields, fields, memo)
    if "tools" in texts and fields["tools"] is None:
        call.tools = None
    return call if call.reply or call.response_id else None
