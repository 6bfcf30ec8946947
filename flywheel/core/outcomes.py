"""What came of a tool call, by its result. The SDK uses this, so it imports only the standard library."""

import re
from collections.abc import Mapping
from typing import Any

from flywheel.core.json_values import MAX_REPR_CHARACTERS, as_dict, decoded
from flywheel.core.messages import ToolResult

# Only at the start, and with punctuation after it: "Error rates fell" and a page that mentions errors are results.
_FAILURE_TEXT = re.compile(
    r"""[\s"]{0,20}(?:
        (?:(?:tool|mcp|api|http|internal|unexpected|fatal|validation)\ )?
        (?:[\w.]{1,80}(?-i:Error|Exception)|error|exception|failed|failure)(?:\ -?\d+)?(?:\s*$|\s?[:(!]|\ -\ )
      | error\ (?:[a-z]+ing|in|while|when|during|from|code)\b[^\n:]{0,200}:
      | an\ (?:unexpected\ )?error\ (?:has\ )?occurred
      | tool\ (?:call|execution)\ failed
      | traceback\ \(most\ recent\ call\ last\)
      | \[error\] | <(?:tool_use_)?error>
      | (?P<in_prose>failed\ to\ [a-z] | (?:error|exception)\ (?:occurred|in\ thread) | \w{1,80}(?-i:Error|Exception)\b)
    )""",
    re.IGNORECASE | re.VERBOSE,
)
_FLAG_HINTS = ("rror", "RROR", 'success"', "success'", 'ok"', "ok'")
_FAILURE_HINTS = ("error", "fail", "exception", "traceback", "success", 'ok"', 'ok\\"', "ok'")
_OUTAGE = re.compile(
    r"time[d ]{0,2}out|(service|temporarily|server|backend|upstream) (is )?unavailable|rate.?limit|too many requests|"
    r"(http|status|code|error)\W{0,4}(5\d\d|429)\b|^\W{0,3}(5\d\d|429)\b|internal (server )?error|bad gateway|"
    r"connection ?(error|refused|reset)|overloaded|try again later|deadline exceeded",
    re.IGNORECASE,
)
# What frameworks raise to stop a run until a person or another system answers, or to pass control on.
_PAUSE = re.compile(
    r"(?:[\w.]{0,80}\.)?(?:\w{0,20}Approval(?:Required|Needed)|CallDeferred|(?:Graph|Node|Tool)Interrupt|GraphBubbleUp|"
    r"ParentCommand|InterruptException|WaitingForEvent)(?:Error|Exception)?\b"
)
_AWAITS_APPROVAL = re.compile(r"""\W{0,9}(?:error\W{1,9})?This tool call requires confirmation""")
_DENIAL = re.compile(
    r"\btool (?:call|execution|use) (?:(?:is|was) )?(?:rejected|denied|not approved)|"
    r"\buser (?:has )?(?:rejected|denied|declined)|(?:rejected|denied|declined) by (?:the )?user",
    re.IGNORECASE,
)
NOT_FOUND = re.compile(r"not.?found|no such|does(n['’]t| not) exist|unknown|no match", re.IGNORECASE)


def reports_failure(result: str | Mapping[str, Any], *, in_prose: bool = True) -> bool:
    """Whether a result says that its tool failed, by a flag or in its first words.

    A stored `is_error` is part of a step's hashes, and leaves out a failure told in prose, such as "Failed to pay".
    """
    if isinstance(result, str):
        if not result.lstrip().startswith("{"):
            found = _FAILURE_TEXT.match(result)
            return found is not None and (in_prose or not found["in_prose"])
        if not any(map(result.__contains__, _FLAG_HINTS)):
            return False
        result = as_dict(decoded(result, MAX_REPR_CHARACTERS))
    if isinstance(error := result.get("error"), str) and awaits_approval(error):
        return False
    # A status of "failed" is left out: it is as often the state of the thing that was looked up.
    return (
        result.get("isError") is True
        or result.get("is_error") is True
        or result.get("success") is False
        or result.get("ok") is False
        or result.get("status") in ("error", "ERROR")
        or (bool(result.get("error")) and not isinstance(result["error"], float))
        or (bool(result.get("errors")) and isinstance(result["errors"], list) and result.keys() <= {"errors", "data"})
    )


def may_hold_failure(text: str) -> bool:
    """A quick test that saves parsing: false if no failed result can be in the text, however it is wrapped."""
    return any(map(text.lower().__contains__, _FAILURE_HINTS))


def has_failed(result: ToolResult | None) -> bool:
    if result is None:
        return False
    return (result.is_error and not awaits_approval(result.content)) or reports_failure(result.content)


def is_pause(exception: str) -> bool:
    """Whether an exception's type, or a message that begins with it, is no failure but a wait."""
    return bool(_PAUSE.match(exception))


def awaits_approval(result: str) -> bool:
    """Google ADK says so in a result that looks like an error."""
    return bool(_AWAITS_APPROVAL.match(result))


def was_denied(result: ToolResult | None) -> bool:
    """Whether a person was asked to approve the call and said no, so that the tool never saw it."""
    return result is not None and bool(_DENIAL.search(result.content[:200]))


def is_outage(result: ToolResult | None) -> bool:
    return result is not None and has_failed(result) and bool(_OUTAGE.search(result.content[:500]))


def is_empty(result: ToolResult | None) -> bool:
    return result is not None and result.content in ("[]", "{}", "null")
