"""Messages and calls made ready to show, with the evidence marked in their text."""

import json
import re
from collections.abc import Iterable, Mapping
from typing import Any

from markupsafe import Markup

from flywheel.records import Call, Message

_LONGEST_TEXT = 20_000
_ONE_LINE = 72


def text_of(message: Message) -> str:
    content = message.get("content") or ""
    return "\n".join(
        str(part.get("text") or f"[{part.get('type', 'content')}]") if isinstance(part, dict) else str(part)
        for part in (content if isinstance(content, list) else [content])
    )


def as_call(call: Call | Mapping[str, Any]) -> Call:
    """From a record, an entry of a message's tool_calls, or a name with its arguments."""
    if isinstance(call, Call):
        return call
    function = call.get("function") or call
    arguments = function.get("arguments", "")
    text = arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)
    return Call(str(function.get("name")), text, str(call.get("id") or ""))


def laid_out(text: str) -> str:
    """Long JSON, indented. Any other text stays as it is."""
    if not _ONE_LINE < len(text) <= _LONGEST_TEXT:
        return text
    try:
        value = json.loads(text)
        indented = json.dumps(value, indent=2, ensure_ascii=False)
    except (ValueError, RecursionError):
        return text
    # Reading JSON can hide the very fault, such as a key given twice.
    is_faithful = "".join(indented.split()) == "".join(text.split())
    return indented if is_faithful and len(indented) <= _LONGEST_TEXT else text


def marked(text: str, marks: Iterable[str] = ()) -> Markup:
    """The text, escaped, with a <mark> around each of `marks` that stands there as a whole."""
    if (left_out := len(text) - _LONGEST_TEXT) > 0:
        half = _LONGEST_TEXT // 2
        text = f"{text[:half]}\n[… {left_out:,} characters left out …]\n{text[-half:]}"
    wanted = "|".join(map(re.escape, sorted(filter(None, marks), key=len, reverse=True)))
    parts = re.split(rf"(?<![^\W_])({wanted})(?![^\W_])", text, flags=re.IGNORECASE) if wanted else [text]
    return Markup().join(Markup("<mark>{}</mark>").format(part) if n % 2 else part for n, part in enumerate(parts))
