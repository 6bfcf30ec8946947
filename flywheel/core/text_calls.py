"""Calls that a model wrote into its text."""

import json
import re
from collections.abc import Iterable

from flywheel.core.messages import Call

_TAG = re.compile(r"<\|?(?:tool_call|function_call|python_tag|function=|invoke )|\[TOOL_CALLS\]")
_JSON_NAME = re.compile(r"""["'](?:name|function|tool|tool_name|action)["']\s*:\s*["']([^"'\n]{1,128})["']""")
_JSON_ARGUMENTS = re.compile(r"""["'](?:arguments|parameters|args)["']\s*:""")
_PYTHON_CALL = re.compile(r"^[ \t`\[]{0,8}([\w.-]{1,128})\((?:\w+\s*=|\))", re.MULTILINE)
_REACT_CALL = re.compile(r"^Action: ?([\w.-]{1,128})\s+Action Input:", re.MULTILINE)
_JSON_START = re.compile(r'\[\s*\{|\{\s*"')
_MAX_ATTEMPTS = 200


def looks_like_a_call(text: str, tool_names: Iterable[str]) -> bool:
    """Whether the text tries to call a tool, well or badly. Naming a tool in a sentence does not."""
    if _TAG.search(text):
        return True
    named = _JSON_NAME.findall(text) if "{" in text else []
    if named and _JSON_ARGUMENTS.search(text):
        return True
    return not {*named, *_PYTHON_CALL.findall(text), *_REACT_CALL.findall(text)}.isdisjoint(tool_names)


def calls_in_text(text: str) -> list[Call]:
    """The whole `{"name": ..., "arguments": ...}` objects in a text, alone or in lists. Nothing is repaired."""
    calls: list[Call] = []
    position = 0
    for _ in range(_MAX_ATTEMPTS):
        if not (start := _JSON_START.search(text, position)):
            break
        try:
            value, position = json.JSONDecoder().raw_decode(text, start.start())
        except (ValueError, RecursionError):
            # Taking the whole calls out of a cut list would hide that it was cut.
            if name := _JSON_NAME.search(text, start.start()):
                return [*calls, Call(name[1], text[start.start() :])] if calls else []
            break
        for item in value if isinstance(value, list) else [value]:
            if isinstance(item, dict) and isinstance(item.get("name"), str) and "arguments" in item:
                calls.append(Call.of(item["name"], item["arguments"]))
    return calls
