"""The pieces of trace text that a finding's evidence points to."""

import re
from collections.abc import Iterable

from flywheel.records import Finding

# Evidence quotes a value as Python's repr does, and ends a long one with an ellipsis in place of the closing quote.
_QUOTED = re.compile(r"""(?<!\w)(['"])((?:\\.|(?!\1)[^\\…])*)(\1|…)""")
_ESCAPE = re.compile(r"""\\(?:[\\'"nrt]|x[0-9a-f]{2}|u[0-9a-f]{4})""")
_NUMBER_OR_DATE = re.compile(r"(?<![\w.])\d[\d.:-]*\d")
_NAME = re.compile(r"\b[^\W_]+_\w+")
_MOST_MARKS = 40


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
