"""Whether a call has the form that its tool asks for."""

import re
from collections.abc import Iterator

from flywheel.core.schemas import violations
from flywheel.core.text import quote
from flywheel.core.text_calls import looks_like_a_call
from flywheel.detectors.context import StepContext
from flywheel.detectors.values import Kind, Value, examples_of
from flywheel.records import Finding

_DATE_LAYOUT = re.compile(r"\b(?:YYYY|MM|DD|HH)(?:[-/.:T ](?:YYYY|YY|MM|DD|HH|SS)){1,5}\b", re.IGNORECASE)
_FORMATS = {"date": r"\d{4}-\d\d-\d\d", "date-time": r"\d{4}-\d\d-\d\d[Tt ]\d\d:\d\d.*", "email": r"[^@\s]+@[^@\s]+"}


def callable_at_all(context: StepContext) -> Iterator[Finding]:
    for call in context.step.calls if context.sees_output else ():
        tool, arguments = context.tool(call.name), call.parsed_arguments()
        if context.sees_tools and tool is None:
            evidence = f"{quote(call.name)} is not among the {len(context.step.tools or ())} tools offered"
            yield Finding("unknown_tool", evidence, "unknown_tool", call.name)
        if not context.sees_arguments:
            continue
        if arguments is None:
            evidence = f"the arguments are not a JSON object: {quote(call.arguments)}"
            yield Finding("malformed_call", evidence, "invalid_json", call.name)
        elif tool and context.sees_tools:
            for violation in violations(tool, arguments):
                yield Finding(violation.error_class, violation.reason, "schema", f"{call.name} {violation.path}")


def call_in_text(context: StepContext) -> Iterator[Finding]:
    if context.step.calls or not context.sees_output:
        return
    names = [tool.name for tool in context.step.tools or ()]
    if looks_like_a_call(context.reply, names):
        name = next((name for name in names if name in context.reply), "")
        evidence = f"no call was made, but the reply holds {quote(context.reply[context.reply.find(name) :])}"
        yield Finding("call_in_text", evidence, "call_in_text", name)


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


RULES = (callable_at_all, call_in_text, described_format)
