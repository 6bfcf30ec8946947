"""Keeping untrusted text as text, in terminals, pages and spreadsheets."""

import re

_FORMULA = r"\s*[=+\-@]"
# Controls, lone surrogates, and the marks that make text read in another order than it is stored.
_UNSEEN = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """One line with no control characters, which could steer a terminal or break XML."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


def spelled_out(text: str) -> str:
    """Lines of text, with a visible escape for each character that could hide something or that a server may refuse."""
    return _UNSEEN.sub(lambda found: f"\\u{ord(found[0]):04x}", text.replace("\r\n", "\n"))


def inert_cell(text: str) -> str:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first."""
    return f"'{text}" if re.match(_FORMULA, text) else text


def restored_cell(cell: str) -> str:
    return re.sub(f"^'(?={_FORMULA})", "", cell)
