"""Messages and calls made ready to show, with the evidence marked in their text."""

import json
import re
from collections.abc import Iterable
from itertools import dropwhile
from typing import Any

from markupsafe import Markup

from flywheel.core.json_values import to_json
from flywheel.core.messages import Message
from flywheel.records import Finding, Step

_LONGEST_TEXT = 20_000
_ONE_LINE = 72
_DEEPEST_MARGIN = 8

# Evidence quotes a value as Python's repr does, and ends a long one with an ellipsis in place of the closing quote.
_QUOTED = re.compile(r"""(?<!\w)(['"])((?:\\.|(?!\1)[^\\…])*)(\1|…)""")
_ESCAPE = re.compile(r"""\\(?:[\\'"nrt]|x[0-9a-f]{2}|u[0-9a-f]{4})""")
_NUMBER_OR_DATE = re.compile(r"(?<![\w.])\d[\d.:-]*\d")
_NAME = re.compile(r"\b[^\W_]+_\w+")
_MOST_MARKS = 40


def new_messages(step: Step, previous: Step | None) -> list[Message]:
    """What the step saw, less what the step before it saw, said and got back."""
    if previous is None:
        return step.messages
    pairs = enumerate(zip(step.messages, previous.messages, strict=False))
    common = next((n for n, (one, other) in pairs if one != other), min(len(step.messages), len(previous.messages)))
    rest = step.messages[common:]
    echoes = [n for n, message in enumerate(rest) if _is_output_of(message, previous)]
    if not echoes:
        return rest
    # An agent that trims its history or rewrites its instructions sends older turns again before the echo.
    echo = echoes[0] if common == len(previous.messages) else echoes[-1]
    changed = [message for message in rest[:echo] if message not in previous.messages]
    has_results = all(call.result for call in previous.calls)
    return changed + list(dropwhile(lambda message: has_results and message.role == "tool", rest[echo + 1 :]))


def _is_output_of(message: Message, step: Step) -> bool:
    names = [call.name for call in message.calls]
    is_same = names == [call.name for call in step.calls] and bool(names or message.text == (step.text or ""))
    return message.role == "assistant" and is_same


def laid_out(text: str, marks: Iterable[str] = ()) -> str:
    """Long JSON, indented, unless that would break up a mark. Any other text stays as it is."""
    if not _ONE_LINE < len(text) <= _LONGEST_TEXT:
        return text
    try:
        indented = _indented(json.loads(text), "")
    except (ValueError, RecursionError):
        return text
    # Reading JSON can hide the very fault, such as a key given twice.
    is_faithful = "".join(indented.split()) == "".join(text.split())
    keeps_marks = all(mark in indented for mark in marks if mark in text)
    return indented if is_faithful and keeps_marks and len(indented) <= _LONGEST_TEXT else text


def _indented(value: Any, margin: str) -> str:
    """What fits on a line stays on one."""
    line, inner = to_json(value), margin + "  "
    if len(line) <= _ONE_LINE or len(margin) > _DEEPEST_MARGIN or not isinstance(value, dict | list):
        return line
    pairs = (
        [(f"{to_json(key)}: ", value[key]) for key in value] if isinstance(value, dict) else [("", v) for v in value]
    )
    items = ",\n".join(inner + key + _indented(item, inner) for key, item in pairs)
    return f"{line[0]}\n{items}\n{margin}{line[-1]}"


def marks_of(findings: Iterable[Finding]) -> list[str]:
    """The values that each finding gives, or if it gives none, the tools and parameters that it names."""
    marks = []
    for finding in findings:
        values = _NUMBER_OR_DATE.findall(_QUOTED.sub(" ", finding.evidence))
        for quote, body, end in _QUOTED.findall(finding.evidence):
            text = _unescaped(body)
            values.append((text if end == quote else re.sub(r"\w+\Z", "", text)).strip())
        marks += values or _NAME.findall(finding.evidence)
    return list(dict.fromkeys(filter(None, marks)))[:_MOST_MARKS]


def _unescaped(body: str) -> str:
    return _ESCAPE.sub(lambda found: found[0].encode().decode("unicode_escape"), body)


def marked(text: str, marks: Iterable[str] = (), *, whole: bool = True) -> Markup:
    """The text, escaped, with a <mark> around each of `marks` in it: if `whole`, not inside a longer word."""
    if (left_out := len(text) - _LONGEST_TEXT) > 0:
        half = _LONGEST_TEXT // 2
        text = f"{text[:half]}\n[… {left_out:,} characters left out …]\n{text[-half:]}"
    wanted = "|".join(map(re.escape, sorted(filter(None, marks), key=len, reverse=True)))
    pattern = rf"(?<![^\W_])({wanted})(?![^\W_])" if whole else f"({wanted})"
    parts = re.split(pattern, text, flags=re.IGNORECASE) if wanted else [text]
    return Markup().join(Markup("<mark>{}</mark>").format(part) if n % 2 else part for n, part in enumerate(parts))
