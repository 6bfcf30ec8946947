"""Calls that a model wrote into its text."""

import json
import re
from collections.abc import Iterable

from flywheel.core.messages import Call

# Each model family has its own markup, and most build it from the same few words.
_MARKUP = re.compile(
    r"""(?:<|&lt;)[\w:|｜▁]{0,30}?(?:(?:tool|function)s?[_▁-]?(?:call|use)|python_tag|start_action|action_start|tools_prefix)
      | <[|｜](?:DSML|tool[_▁]sep|plugin|call[|｜])
      | <(?:\w{1,20}:)?(?:function=|(?:invoke|function|tool)\ name=|invoke\ |use_mcp_tool>|tool_code>|arg_key>)
      | \[TOOL_(?:CALLS?|REQUEST)\] | \bfunctools\[ | \bto=functions\.\w | ```tool_(?:code|call) | ✿FUNCTION✿""",
    re.IGNORECASE | re.VERBOSE,
)
_JSON_NAME = re.compile(
    r"""["'](?:name|function|tool|action|(?:tool|function|recipient)_?[nN]ame)["']\s*:\s*["']([^"'\n]{1,128})["']"""
)
_JSON_ARGUMENTS = re.compile(r"""["'](?:arguments|parameters|args)["']\s*:""")
# Whatever the markup, an offered tool's name stands where a sentence would not have it.
_NAME_IN_A_CALL = [
    re.compile(pattern.replace("NAME", r"(?<![\w.-])([\w.-]{1,128}+)"), re.MULTILINE)
    for pattern in (
        r"""^[ \t`\[]{0,8}NAME\(\s{0,20}(?:\w{1,128}\s?=|[)"'{])""",  # a line of Python
        r"""(?<!`)NAME\(\s{0,20}(?:\w{1,128} ?= ?["'\d\[{TFtf-]|\{\s{0,20}["'\w]|\)\])""",  # the same after prose
        r"""NAME(?:\[ARGS\]|:\d{1,4}\s?<|[ \n]{0,2}(?:```json\s{0,20})?\{\s{0,20}"[^"\n]{1,128}"\s?:)""",
        r"""(?:[|｜]>|\bcall:|<(?:\w{1,20}_)?name>|<(?:tool|function)>|\b(?:name|tool)=["'])\s?NAME""",
        r"""<NAME(?:>\s{0,20}(?:\{|<\w{1,128}>[^<]{1,500}</)|(?: \w{1,128}="[^"\n]{0,500}"){1,20} ?(?:/>|></))""",
        r"\b(?:commentary|analysis|assistant) to=NAME",  # gpt-oss, without the namespace
        r"""\{\s{0,20}"NAME"\s?:\s?\{""",
        r"(?i)\b(?:action|tool|function|name)\W{0,2}:[ *`]{0,4}NAME[\s*`]{1,20}"  # ReAct, and YAML
        r"(?:action[ _])?(?:input|arg|param)\w{0,7}\W{0,2}:",
        r"""(?i)\[(?:call(?:ing|ed)?(?: tool| function)?|tool[ _](?:call|use)):? [`'"]?NAME""",
    )
]
_JSON_START = re.compile(r'\[\s*\{|\{\s*"')
_MAX_ATTEMPTS = 200


def looks_like_a_call(text: str, tool_names: Iterable[str]) -> bool:
    """Whether the text tries to call a tool, well or badly. Naming a tool in a sentence does not."""
    if _MARKUP.search(text):
        return True
    named = _JSON_NAME.findall(text) if "{" in text else []
    if named and _JSON_ARGUMENTS.search(text):
        return True
    if not (mentioned := {name for name in tool_names if name in text}):
        return False
    named += [name for pattern in _NAME_IN_A_CALL for name in pattern.findall(text)]
    # Models put a namespace in front, such as `functions.` or `default_api.`.
    return any(name in mentioned or name.partition(".")[2] in mentioned for name in named)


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
