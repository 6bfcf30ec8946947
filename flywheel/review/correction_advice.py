"""What to type in place of a correction that cannot be used. Its reader may never have heard of JSON or a schema."""

import difflib
import json
import re
from collections.abc import Collection, Iterable
from typing import Any

from flywheel.core.json_values import as_dict
from flywheel.core.schemas import Violation

_LISTED = 15
_STRING = r'"(?:[^"\\]|\\.)*+"'
_KINDS = {
    "string": "text in double quotes",
    "integer": "a whole number without quotes",
    "number": "a number without quotes",
    "boolean": "true or false without quotes",
    "array": "a list in [ ]",
    "object": "names and values in { }",
    "null": "null",
}
_LIMITS = {
    "minimum": "{} or more",
    "exclusiveMinimum": "more than {}",
    "maximum": "{} or less",
    "exclusiveMaximum": "less than {}",
    "multipleOf": "a multiple of {}",
    "minLength": "{} or more characters long",
    "maxLength": "{} or fewer characters long",
    "minItems": "with {} or more items",
    "maxItems": "with {} or fewer items",
    "uniqueItems": "with no item twice",
    "pattern": "in the form of the pattern {}",
}


def for_syntax(error: json.JSONDecodeError) -> str:
    """It quotes nothing but the name before the slip, since a cut value could hold half an identifier."""
    before, rest = error.doc[: error.pos].rstrip(), error.doc[error.pos :].lstrip()
    if not error.doc.lstrip().startswith(("{", "[")):
        return "This box takes the call itself. Put words about it in the note."
    names = re.findall(r'"(\w{1,64})"\s*:', before)
    place = f'After "{names[-1]}"' if names else "At the start"
    line = f", on line {error.lineno}" if "\n" in error.doc.strip() else ""
    if error.msg.startswith("Extra data"):
        if rest.lstrip(", \n").startswith("{"):
            return "Put a comma between the calls, and [ ] around them all."
        return "Delete what comes after the call's closing bracket."
    if not rest and not before.endswith(":"):
        return f"The call is not closed. Type {_unclosed(before)} at its end."
    return f"{place}{line}, {_mending(error.msg, before, rest)}."


def for_unknown_tool(name: str, offered: Collection[str]) -> str:
    if not offered:
        return f"The agent had no tools here, so it could not call {name}. Type no call."
    if close := difflib.get_close_matches(name[:200].lower(), offered, n=3):
        return f'The agent had no tool named {name}. After "name", type {_one_of(close)}, or another tool that it had.'
    return f'The agent had no tool named {name}. After "name", type {_one_of(offered)}.'


def for_violation(tool: str, violation: Violation) -> str:
    path, schema = violation.path, violation.schema
    if violation.error_class == "missing_arg":
        parent, _, name = path.rpartition(".")
        return f'{tool} needs {path}. Inside "{parent or "arguments"}", add "{name}": and then {_wanted(schema)}.'
    if violation.error_class == "unexpected_arg":
        names = list(as_dict(schema.get("properties")))
        names = difflib.get_close_matches(path.rpartition(".")[2][:200].lower(), names, n=1) or names
        return f"{tool} takes no {path}. Delete it with its value{f', or rename it {_one_of(names)}' if names else ''}."
    if not path:
        return f"{tool} does not take these arguments together. Keep those that the tool's description allows."
    return f"For {path} in {tool}, type {_wanted(schema)}."


def _mending(message: str, before: str, rest: str) -> str:
    if rest.startswith(("'", "‘", "’", "„", "«")):
        return 'type double quotes, "like this", in place of the other quotes'
    if re.match(r",\s*[]}]", rest) or (before.endswith(",") and rest.startswith(("}", "]"))):
        return "delete the comma before the closing bracket"
    if message.startswith(("Unterminated", "Invalid control")):
        return 'close the text with a double quote ("). For a new line inside it, type \\n'
    if "escape" in message:
        return "type each backslash twice, as \\\\"
    if message.startswith("Expecting ':'"):
        return "put the next name in double quotes, and type a colon between it and its value"
    if message.startswith("Expecting ','"):
        if rest.startswith(("}", "]")):
            return f"type {_unclosed(before)[:1]} before the {rest[0]}"
        if before[-1:].isdigit() and not rest.startswith('"'):
            return "put the value in double quotes, unless it is a plain number such as 12.5"
        return 'add the missing comma or double quote. A quote inside a text is typed \\"'
    if message.startswith("Expecting property"):
        return "put the next name in double quotes"
    if word := re.match(r"(?i)(true|false|none|null)\b", rest):
        return f"type {word[1].lower().replace('none', 'null')} in place of {word[1]}"
    return "type a value. Text goes in double quotes"


def _unclosed(text: str) -> str:
    closers = []
    for bracket in re.findall(r"[][{}]", re.sub(_STRING, "", text)):
        if bracket in "[{":
            closers.append("]" if bracket == "[" else "}")
        elif closers:
            closers.pop()
    return "".join(reversed(closers))[:_LISTED]


def _wanted(schema: dict[str, Any], depth: int = 0) -> str:
    if values := [schema["const"]] if "const" in schema else _listed(schema.get("enum")):
        return _one_of(values)
    if depth < 2 and (options := _listed(schema.get("anyOf") or schema.get("oneOf") or schema.get("else"))):
        return ", or ".join(dict.fromkeys(_wanted(as_dict(option), depth + 1) for option in options[:_LISTED]))
    kinds = " or ".join(_KINDS[kind] for kind in map(str, _listed(schema.get("type"))) if kind in _KINDS)
    limits = [text.format(schema[name]) for name, text in _LIMITS.items() if schema.get(name, False) is not False]
    example = [f"such as {_one_of(examples[:1])}"] if (examples := _listed(schema.get("examples"))) else []
    return ", ".join([kinds or "a value as the tool's description gives it", *limits, *example])[:500]


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


def _one_of(values: Iterable[Any]) -> str:
    *first, last = [json.dumps(value, ensure_ascii=False)[:100] for value in values]
    if len(first) >= _LISTED:
        return f"one of {len(first) + 1} choices, such as {', '.join(first[:_LISTED])}"
    return f"{', '.join(first)} or {last}" if first else last
