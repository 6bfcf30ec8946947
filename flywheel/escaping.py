"""Keeping untrusted text as text, in terminals and spreadsheets."""

import re

_FORMULA = r"\s*[=+\-@]"


def printable(text: str) -> str:
    """One line with no control characters, which could steer a terminal or break XML."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


def inert_cell(text: str) -> str:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first."""
    return f"'{text}" if re.match(_FORMULA, text) else text


def restored_cell(cell: str) -> str:
    return re.sub(f"^'(?={_FORMULA})", "", cell)
