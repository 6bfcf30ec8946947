"""Telling from a tool's result that the tool failed, whatever its span or message says."""

import re
from typing import Any

from flywheel.spans.json_text import as_dict, parse_loosely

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
    )""",
    re.IGNORECASE | re.VERBOSE,
)
_HINTS = ("rror", "RROR", "success", "ok")


def reports_failure(result: str) -> bool:
    if not result.lstrip().startswith("{"):
        return bool(_FAILURE_TEXT.match(result))
    return any(hint in result for hint in _HINTS) and _is_failure(as_dict(parse_loosely(result.strip())))


def _is_failure(fields: dict[str, Any]) -> bool:
    # A status of "failed" is left out: it is as often the state of the thing that was looked up.
    return (
        fields.get("isError") is True
        or fields.get("is_error") is True
        or fields.get("success") is False
        or fields.get("ok") is False
        or fields.get("status") in ("error", "ERROR")
        or (bool(fields.get("error")) and not isinstance(fields["error"], float))
        or (bool(fields.get("errors")) and isinstance(fields["errors"], list) and fields.keys() <= {"errors", "data"})
    )
