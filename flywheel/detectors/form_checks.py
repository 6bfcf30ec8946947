"""Whether a call has the form that its tool asks for."""

import re
from collections.abc import Iterator

from flywheel.core.json_values import as_name, decoded
from flywheel.core.markers import FREE_TEXT, NO_CALL_MADE, PROVIDERS_ID, REJECTION
from flywheel.core.messages import Call, Tool
from flywheel.core.outcomes import has_failed
from flywheel.core.schemas import violations
from flywheel.core.text import quote
from flywheel.core.text_calls import looks_like_a_call
from flywheel.detectors.context import StepContext
from flywheel.detectors.history import MAX_REQUEST_CHARACTERS
from flywheel.detectors.values import Kind, Value, examples_of
from flywheel.models.finish_reasons import CALL_REJECTED, CONTEXT_FULL, CUT_OFF, early_end_of
from flywheel.records import Finding, Step

_DATE_LAYOUT = re.compile(r"\b(?:YYYY|MM|DD|HH)(?:[-/.:T ](?:YYYY|YY|MM|DD|HH|SS)){1,5}\b", re.IGNORECASE)
_FORMATS = {"date": r"\d{4}-\d\d-\d\d", "date-time": r"\d{4}-\d\d-\d\d[Tt ]\d\d:\d\d.*", "email": r"[^@\s]+@[^@\s]+"}
_NO_SUCH_TOOL = re.compile(
    r"(?:unknown|no such|invalid|undefined|unsupported|unrecogni[sz]ed|not an? \w{1,12}|find(?: the)?)"
    r"\s?(?:tool|function)|\bno (?:tool|function) (?:named|called)|"
    r"(?:tool|function)\b[^\n]{0,140}?(?:not (?:found|available|exist|registered|defined|supported)|n['’]t exist)",
    re.IGNORECASE,
)
_REFUSES_CALL = re.compile(
    rf"{_NO_SUCH_TOOL.pattern}|invalid|not (?:a )?valid|malformed|pars(?:e|ing)\b|decod|validation error|json\b|"
    r"fix the errors|unavailable|not available",
    re.IGNORECASE,
)
_PROVIDERS_NAME = re.compile(
    r"(?:web|file|google|x)_search\w*|web_fetch|url_context|\w*code_(?:execution|interpreter)\w*|image_generation\w*|"
    r"tool_search\w*|mcp(?:_server)?[.:].+|(?:mcp|computer|shell|local_shell|apply_patch)_call"
)


def rejection_of(step: Step) -> str:
    """The words in which the provider turned the reply down, if it did. 0.1.0 stored only a finish reason."""
    reason = _finish_reason(step)
    return as_name(step.metadata.get(REJECTION)) or (reason if early_end_of(reason) == CALL_REJECTED else "")


def _finish_reason(step: Step) -> str:
    """A row's metadata is the user's own, and is not about one step."""
    return as_name(step.metadata.get("finish_reason")) if step.trace_id else ""


def rejected_by_provider(context: StepContext) -> Iterator[Finding]:
    step = context.step
    if not (reason := rejection_of(step)):
        return
    evidence = f"the provider turned the reply down with {quote(reason)}"
    error_class = "missing_call" if NO_CALL_MADE in reason else "malformed_call"
    check = "doubtful_form" if step.calls and all(map(_worked, step.calls)) else "provider_rejected"
    yield Finding(error_class, evidence, check, step.calls[0].name if step.calls else "")


def callable_at_all(context: StepContext) -> Iterator[Finding]:
    step = context.step
    for call in step.calls if context.sees_output else ():
        if not call.name and rejection_of(step):
            continue
        tool, arguments = context.tool(call.name), call.parsed_arguments()
        if context.sees_tools and tool is None and not PROVIDERS_ID.match(call.id):
            evidence = f"{quote(call.name)} is not among the {len(step.tools or ())} tools offered"
            doubt = _doubt_that_it_is_unknown(context, call)
            yield Finding("unknown_tool", evidence + doubt, "doubtful_form" if doubt else "unknown_tool", call.name)
        if not context.sees_arguments:
            continue
        if arguments is None:
            evidence = f"the arguments are not a JSON object: {quote(call.arguments)}"
            doubt = _doubt_that_it_is_malformed(step, call, tool)
            yield Finding("malformed_call", evidence + doubt, "doubtful_form" if doubt else "invalid_json", call.name)
        elif tool and context.sees_tools:
            for violation in violations(tool, arguments):
                yield Finding(violation.error_class, violation.reason, "schema", f"{call.name} {violation.path}")


def _worked(call: Call) -> bool:
    """Frameworks often answer a call that they cannot run in plain words, with no flag."""
    if call.result is None or has_failed(call.result):
        return False
    said = call.result.content
    fields = decoded(said)
    is_data = isinstance(fields, dict | list) and call.name not in said[:300] and len(fields) != 1
    return is_data or not _REFUSES_CALL.search(said[:300])


def _doubt_that_it_is_unknown(context: StepContext, call: Call) -> str:
    """What in the trace says that the recorded tools were not all."""
    step = context.step
    if _worked(call):
        return ", though it ran"
    if rejection_of(step) or (call.result and _NO_SUCH_TOOL.search(call.result.content[:300])):
        return ""
    others = (*context.history.calls, *(other for later in (step, *context.later) for other in later.calls))
    if any(other.name == call.name and _worked(other) for other in others):
        return ", though another call to it ran"
    went_on = step.text or len(step.calls) > 1 or call.name.endswith("_call")
    is_providers = call.result is None and went_on and _PROVIDERS_NAME.fullmatch(call.name)
    return ", but the provider may have run it" if is_providers else ""


def _doubt_that_it_is_malformed(step: Step, call: Call, tool: Tool | None) -> str:
    if tool and tool.parameters == FREE_TEXT and not has_failed(call.result) and call.arguments.lstrip()[:1] != "{":
        return ", though the tool may take free text"
    if _worked(call):
        return ", though the tool ran"
    return ", but a limit cut the reply" if early_end_of(_finish_reason(step)) in (CUT_OFF, CONTEXT_FULL) else ""


def call_in_text(context: StepContext) -> Iterator[Finding]:
    if context.step.calls or not context.sees_output:
        return
    names, text = [tool.name for tool in context.step.tools or ()], context.step.text or ""
    # A model that thinks aloud writes its call last.
    for part in dict.fromkeys((context.reply, text[-MAX_REQUEST_CHARACTERS:])):
        if looks_like_a_call(part, names):
            name = next((name for name in names if name in part), "")
            evidence = f"no call was made, but the reply holds {quote(part[part.find(name) :])}"
            yield Finding("call_in_text", evidence, "call_in_text", name)
            return


def described_format(context: StepContext) -> Iterator[Finding]:
    for value in context.values:
        if not isinstance(value.value, str) or value.kind in (Kind.EMPTY, Kind.CHOICE) or value.is_default:
            continue
        shown, subject = f"{value.path} {quote(value.value)}", f"{value.tool} {value.name}"
        if layout := _broken_layout(value):
            yield Finding("wrong_value", f"{shown} is not in the format {layout}", "format", subject)
        elif example := _unlike_example(value):
            yield Finding("wrong_value", f"{shown} is not shaped like {quote(example)}", "unlike_examples", subject)


def _broken_layout(value: Value) -> str | None:
    declared = str(value.schema.get("format"))
    if declared in _FORMATS:
        return None if re.fullmatch(_FORMATS[declared], value.value) else declared
    layouts: list[str] = _DATE_LAYOUT.findall(value.description)
    patterns = (re.sub("[YMDHS]", r"\\d", re.escape(layout.upper())) for layout in layouts)
    return (
        layouts[0]
        if layouts and not value.is_described and not any(re.match(p, value.value) for p in patterns)
        else None
    )


def _unlike_example(value: Value) -> str | None:
    examples = examples_of(value.schema)
    if examples and all(", " in example for example in examples) and "," not in value.value:
        return examples[-1]
    is_code = len(examples) > 1 and all(example.isupper() and len(example) <= 5 for example in examples)
    return examples[0] if is_code and not value.value.isupper() else None


RULES = (rejected_by_provider, callable_at_all, call_in_text, described_format)
