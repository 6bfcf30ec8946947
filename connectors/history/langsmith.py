"""LangSmith's runs and feedback, from its SDK, its API, its command line and its bulk exports."""

from collections.abc import Iterator
from typing import Any

from flywheel.core import attributes as names
from flywheel.core.json_values import Json, as_dict, as_list, first
from flywheel.spans.history import Annotation
from flywheel.spans.records import Attributes, Span
from flywheel.spans.traces import as_number

from .exchanges import model_attributes, tool_attributes
from .fields import filled, hex_id, listed, name_of, object_in, required_id, said_in, times_of, unpacked

_TOOL, _SCOPE = "LangSmith", "LangSmith export"


class LangSmith:
    def records_in(self, value: Json) -> list[Json] | None:
        records = [value] if _is_run(value) or _is_feedback(value) else listed(value, "runs", _is_run)
        return records and [run for record in records for run in _with_children(record)]

    def read(self, record: Json) -> Iterator[Span | Annotation]:
        fields = filled(record)
        if _is_feedback(record):
            yield _feedback(fields)
            return
        yield (span := _run({"id": fields.get("run_id")} | fields))
        for name, summary in object_in(fields.get("feedback_stats")).items():
            about = {"tool": _TOOL, "name": name, "trace_id": span.trace_id}
            about["span_id"] = span.span_id if span.parent_id else ""
            yield from _summed_up(as_dict(summary), about)


def _with_children(run: Json) -> Iterator[Json]:
    yield run
    for child in as_list(run.get("child_runs")):
        yield from _with_children(as_dict(child))


def _is_run(record: Json) -> bool:
    return "run_type" in record and "start_time" in record


def _is_feedback(record: Json) -> bool:
    return record.keys() >= {"run_id", "key"} and not record.keys().isdisjoint(("score", "value"))


def _run(fields: Json) -> Span:
    extra = object_in(fields.get("extra"))
    metadata = object_in(first(fields, "custom_metadata", "metadata")) | as_dict(extra.get("metadata"))
    attributes = filled(
        {
            # The run's own `session_id` is its project.
            "session.id": name_of(first(metadata, "session_id", "thread_id", "conversation_id")),
            "user.id": name_of(first(metadata, "user_id", "userId")),
            names.PROMPT_VERSION: name_of(first(metadata, "prompt_version", "lc_hub_commit_hash")),
        }
    ) | said_in(metadata)
    kind, name = name_of(fields.get("run_type")).lower(), name_of(fields.get("name"))
    # A call that is still running is read from a later export.
    if kind == "llm" and ("end_time" in fields or fields.get("outputs")):
        attributes |= _model_call(fields, extra, metadata)
    elif kind == "tool":
        given, result = unpacked(fields.get("inputs")), unpacked(fields.get("outputs"))
        if as_dict(given).keys() == {"input"} and isinstance(unpacked(given["input"]), dict):
            given = given["input"]
        result = result["output"] if as_dict(result).keys() == {"output"} else result or None
        attributes |= tool_attributes(name, given, result, name_of(extra.get("tool_call_id")))
    start, end = times_of(fields, attributes)
    return Span(
        trace_id=required_id(fields, "trace_id", 32),
        span_id=required_id(fields, "id", 16),
        parent_id=hex_id(fields.get("parent_run_id"), 16),
        name=name,
        start_ns=start,
        end_ns=end,
        attributes=attributes,
        is_error="error" in fields or fields.get("status") == "error",
        status_message=name_of(fields.get("error")),
        scope=_SCOPE,
    )


def _model_call(fields: Json, extra: Json, metadata: Json) -> Attributes:
    settings = as_dict(extra.get("invocation_params"))
    # LangChain, which sets `_type`, records every parameter. So if it lists no tools, there were none.
    tools = first(settings, "tools", "functions") or ([] if "_type" in settings else None)
    model = name_of(metadata.get("ls_model_name") or first(settings, "model", "model_name"))
    usage = object_in(fields.get("token_usage")) | fields
    tokens = as_number(usage.get("prompt_tokens")), as_number(usage.get("completion_tokens"))
    return model_attributes(fields.get("inputs"), fields.get("outputs"), tools, model, tokens)


def _summed_up(summary: Json, about: dict[str, Any]) -> Iterator[Annotation]:
    """Only the mean of a run's scores is exported with it, so people who disagree give no score."""
    for label in as_dict(summary.get("values")):
        yield Annotation(label=label, **about)
    if not summary.get("values") and not summary.get("stdev"):
        yield Annotation(score=as_number(summary.get("avg")), **about)


def _feedback(fields: Json) -> Annotation:
    score, is_of_root = fields.get("score"), fields.get("run_id") == fields.get("trace_id")
    return Annotation(
        tool=_TOOL,
        name=name_of(fields.get("key")),
        score=as_number({"true": 1, "false": 0}.get(str(score).lower(), score)),
        label=name_of(fields.get("value")),
        comment=name_of(fields.get("comment")),
        by_machine=object_in(fields.get("feedback_source")).get("type") in ("model", "auto_eval"),
        span_id="" if is_of_root else hex_id(fields.get("run_id"), 16),
        trace_id=hex_id(fields.get("trace_id"), 32),
        conversation_id=name_of(fields.get("feedback_thread_id")),
    )
