"""Splits text into prose and the leaves of any JSON or Python repr in it, each with its path and offsets.

A parser would refuse cut or malformed JSON, and writing its result back would change spacing and escapes. So this
only scans, and scrubbing edits the leaves where they stand.
"""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

_OPENING = re.compile(r"""[{\[(]\s*+(?:[{\[(]\s*+){0,8}+(?:[bu]?["']|-?\d[\d.]*+["']?:)|\(\s*+\w{1,60}+=(?!=)""")
_ITEM = re.compile(
    r"""(?<!\w)[bu]?(?P<quote>["'])(?P<string>(?:[^"'\\]++|\\.?|(?!(?P=quote))["'])*+)(?:(?P=quote)|\Z)
        (?P<names>\s*+:)?
      | (?P<open>[{\[(]) | (?P<close>[}\])]) | (?P<comma>,)
      | (?P<keyword>[^\W\d]\w*+)\s*+(?:=(?!=)|:(?=\s*+["'{\[]))
      | (?P<bare>datetime\.date(?:time)?\([\d, ]{8,40}+\)|[^\s"'{}\[\](),](?:[^"'{}\[\](),\n]++|(?<=\w)["'])*+)""",
    re.VERBOSE | re.DOTALL,
)
_QUOTED = re.compile(r'"(?:[^"\\]++|\\.)*+"')
_NUMBER = re.compile(r"-?(\d+)(?:\.\d+)?(?:[eE][-+]?\d+)?\s*")
_CONSTANT = re.compile(r"(?:true|false|null|True|False|None|NaN|-?Infinity|[bu])\s*")
_ESCAPE = re.compile(
    r"\\(?:u([dD][89abAB]HH)\\u([dD][c-fC-F]HH)|u(HHHH)|x(HH)|(.))".replace("H", "[0-9a-fA-F]"),
)
_CONTROLS = {"n": "\n", "t": "\t", "r": "\r", "b": "\b", "f": "\f", '"': '"', "'": "'", "/": "/", "\\": "\\"}
_TYPOGRAPHIC = str.maketrans("\u00a0\u2007\u2009\u202f\u2010\u2011\u2012", "    ---")
_WITH_ACCENTS = re.compile(r".[\u0300-\u036f]*+", re.DOTALL)
_DEEPEST_PATH = 32
_DEEPEST_QUOTING = 8

ITEM = "*"  # in a path, any item of a list
Path = tuple[str, ...]


@dataclass(slots=True)
class Leaf:
    text: str  # with escapes decoded
    offsets: Sequence[int]  # where each character starts in the whole text, and then where the last one ends
    path: Path = ()
    siblings: set[str] = field(default_factory=set)  # the keys of the object that holds it
    is_key: bool = False
    is_number: bool = False

    def part(self, start: int, end: int) -> "Leaf":
        return Leaf(self.text[start:end], self.offsets[start : end + 1], self.path, self.siblings)


@dataclass(slots=True)
class _Container:
    path: Path
    is_list: bool
    keys: set[str]
    key: str | None = None

    def child_path(self) -> Path:
        name = self.key if self.key is not None else ITEM if self.is_list else None
        return self.path if name is None else (*self.path[: _DEEPEST_PATH - 1], name)


def leaves_of(text: str) -> list[Leaf]:
    return [leaf if leaf.text.isascii() else _plain(leaf) for leaf in _split(Leaf(text, range(len(text) + 1)), 0)]


def _plain(leaf: Leaf) -> Leaf:
    """With ordinary spaces and hyphens, and accents joined to their letters, as the recognizers expect."""
    leaf.text = leaf.text.translate(_TYPOGRAPHIC)
    if not unicodedata.is_normalized("NFC", leaf.text):
        letters = [
            (match.start(), unicodedata.normalize("NFC", match[0])) for match in _WITH_ACCENTS.finditer(leaf.text)
        ]
        leaf.offsets = [*(leaf.offsets[start] for start, letter in letters for _ in letter), leaf.offsets[-1]]
        leaf.text = "".join(letter for _, letter in letters)
    return leaf


def _split(whole: Leaf, quoting: int) -> Iterator[Leaf]:
    text, done = whole.text, 0
    if quoting < _DEEPEST_QUOTING and "\\" in text and _QUOTED.fullmatch(text):
        yield from _split(Leaf(*_decoded(whole, 1, len(text) - 1), whole.path, whole.siblings), quoting + 1)
        return
    while quoting < _DEEPEST_QUOTING and (opening := _OPENING.search(text, done)):
        start = opening.start()
        while start > done and text[start - 1] in "{[(":
            start -= 1
        if start > done:
            yield whole.part(done, start)
        found, done = _structure(whole, start, quoting)
        yield from found
    if done < len(text):
        yield whole.part(done, len(text)) if done else whole


def _structure(whole: Leaf, start: int, quoting: int) -> tuple[list[Leaf], int]:
    """The leaves of the structure that opens at `start`, and where it ends."""
    found: list[Leaf] = []
    stack = [_Container(whole.path, False, whole.siblings)]
    for item in _ITEM.finditer(whole.text, start):
        top, group = stack[-1], item.lastgroup
        if group == "open":
            stack.append(_Container(top.child_path(), item[0] == "[", set()))
        elif group == "close":
            stack.pop()
            if len(stack) == 1:
                return found, item.end()
        elif group == "comma":
            top.key = None
        elif group in ("names", "keyword"):
            text, offsets = _decoded(whole, *item.span("string" if group == "names" else "keyword"))
            found.append(Leaf(text, offsets, top.path, is_key=True))
            top.key = text
            top.keys.add(text)
        elif group == "string":
            found += _split(Leaf(*_decoded(whole, *item.span("string")), top.child_path(), top.keys), quoting + 1)
        elif not _CONSTANT.fullmatch(item[0]):
            number = _NUMBER.fullmatch(whole.text, *item.span())
            first, last = number.span(1) if number else item.span()
            offsets = whole.offsets[first : last + 1]
            found.append(Leaf(whole.text[first:last], offsets, top.child_path(), top.keys, is_number=bool(number)))
    return found, len(whole.text)


def _decoded(whole: Leaf, start: int, end: int) -> tuple[str, Sequence[int]]:
    text = whole.text[start:end]
    if "\\" not in text:
        return text, whole.offsets[start : end + 1]
    pieces: list[str] = []
    offsets: list[int] = []
    for escape in _ESCAPE.finditer(whole.text, start, end):
        high, low, unit, byte, letter = escape.groups()
        if high:
            char = chr(0x10000 + (int(high, 16) - 0xD800 << 10) + int(low, 16) - 0xDC00)
        elif letter is None:
            char = chr(int(unit or byte, 16))
        elif not (char := _CONTROLS.get(letter, "")):
            continue  # not an escape, as in a Windows path that was not quoted properly
        pieces += [whole.text[start : escape.start()], char]
        offsets += whole.offsets[start : escape.start() + 1]
        start = escape.end()
    return "".join([*pieces, whole.text[start:end]]), [*offsets, *whole.offsets[start : end + 1]]
