"""Splits text into prose and the leaves of any JSON or Python repr in it, each with its path and offsets.

A parser would refuse cut or malformed JSON, and writing its result back would change spacing and escapes. So this
only scans, and scrubbing edits the leaves where they stand.
"""

import re
import string
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from flywheel.privacy.spoken_numbers import spoken_digits

_OPENING = re.compile(
    r"""[{\[(]\s*+(?:[{\[(]\s*+){0,8}+(?:[bu]?["']|-?\d[\d.]*+["']?:)|\(\s*+\w{1,60}+=(?!=)
      | (?:\[\s*+\[|\()(?:\s*+(?:-?\d[\d.]*+|null|None|NULL),){1,8}+\s*+["']  # rows that start with their id
      | \([\w\s,`]{1,1000}+\)\s*+(?:VALUES|values)  # the columns of an INSERT""",
    re.VERBOSE,
)
_ITEM = re.compile(
    r"""(?<!\w)[bu]?(?P<quote>["'])(?P<string>(?:[^"'\\]++|\\.?|(?!(?P=quote))["'])*+)(?:(?P=quote)|\Z)
        (?P<names>\s*+:)?
      | (?P<open>[{\[(]) | (?P<close>[}\])]) | (?P<comma>,)
      | (?P<keyword>[^\W\d]\w*+)\s*+(?:=(?!=)|:(?=\s*+["'{\[]))
      | (?P<bare>datetime\.date(?:time)?\([\d, ]{8,40}+\)|[^\s"'{}\[\](),](?:[^"'{}\[\](),\n]++|(?<=\w)["'])*+)""",
    re.VERBOSE | re.DOTALL,
)
_QUOTED = re.compile(r'"(?:[^"\\]++|\\.)*+"')
_NUMBER = re.compile(r"-?(\d+)(\.\d+)?([eE][-+]?\d+)?\s*")
_CONSTANT = re.compile(r"(?:true|false|null|True|False|None|NaN|-?Infinity|[bu])\s*")
_ESCAPE = re.compile(
    r"\\(?:u([dD][89abAB]HH)\\u([dD][c-fC-F]HH)|u(HHHH)|x(HH)|(.))".replace("H", "[0-9a-fA-F]"),
)
_CONTROLS = {"n": "\n", "t": "\t", "r": "\r", "b": "\b", "f": "\f", '"': '"', "'": "'", "/": "/", "\\": "\\"}
_TYPOGRAPHIC = str.maketrans("\u00a0\u2007\u2009\u202f\u2010\u2011\u2012", "    ---")
FULL_WIDTH = {ord(char): ord(char) + 0xFEE0 for char in string.ascii_letters + string.digits + "-+@._"}
_TYPOGRAPHIC |= {wide: narrow for narrow, wide in FULL_WIDTH.items()}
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
    named: Path = ()  # the path with a key that stands elsewhere, such as its column's heading
    decimal: "Leaf | None" = None  # a number with its fraction, which `text` leaves out

    @property
    def keys(self) -> Path:
        return self.named or self.path

    def part(self, start: int, end: int) -> "Leaf":
        offsets = self.offsets[start : end + 1]
        return Leaf(self.text[start:end], offsets, self.path, self.siblings, False, self.is_number, self.named)


class Slot(NamedTuple):
    """An item of a list or a member of an object."""

    key: str | None
    start: int  # of its leaves, among the container's
    end: int
    child: "Container | None"


@dataclass(slots=True, eq=False)
class Container:
    path: Path
    is_list: bool
    keys: set[str]
    leaves: list[Leaf]  # of the whole structure
    # Of the container around it, if any. A reference to that would make a cycle, and keep raw text until collected.
    outer_keys: set[str] | None = None
    slots: list[Slot] = field(default_factory=list)
    # Of the slot that is being read:
    key: str | None = None
    start: int = 0
    child: "Container | None" = None

    def end_slot(self) -> None:
        self.slots.append(Slot(self.key, self.start, len(self.leaves), self.child))
        self.key, self.start, self.child = None, len(self.leaves), None

    def child_path(self) -> Path:
        name = self.key if self.key is not None else ITEM if self.is_list else None
        return self.path if name is None else (*self.path[: _DEEPEST_PATH - 1], name)


def scan(whole: Leaf) -> tuple[list[Leaf], list[Container]]:
    """The leaves, and the lists and objects that hold them, in the order in which they close."""
    containers: list[Container] = []
    leaves = list(_split(whole, 0, containers))
    for leaf in leaves:
        if not leaf.text.isascii():
            _make_plain(leaf)
        if len(leaf.text) >= len("one two six") and not (leaf.text.isascii() and leaf.text.isidentifier()):
            _read_spoken_digits(leaf)
    return leaves, containers


def _read_spoken_digits(leaf: Leaf) -> None:
    pieces, offsets, done = list[str](), list[int](), 0
    for digits in spoken_digits(leaf.text):
        start = digits[0][1]
        pieces += [leaf.text[done:start], *(digit for digit, _, _ in digits)]
        offsets += [*leaf.offsets[done:start], *(leaf.offsets[at] for _, at, _ in digits)]
        done = digits[-1][2]
    if pieces:
        leaf.text, leaf.offsets = "".join([*pieces, leaf.text[done:]]), [*offsets, *leaf.offsets[done:]]


def _make_plain(leaf: Leaf) -> None:
    """Give it ordinary spaces, hyphens and digits, and join accents to their letters, as the recognizers expect."""
    leaf.text = leaf.text.translate(_TYPOGRAPHIC)
    if not unicodedata.is_normalized("NFC", leaf.text):
        letters = [
            (match.start(), unicodedata.normalize("NFC", match[0])) for match in _WITH_ACCENTS.finditer(leaf.text)
        ]
        leaf.offsets = [*(leaf.offsets[start] for start, letter in letters for _ in letter), leaf.offsets[-1]]
        leaf.text = "".join(letter for _, letter in letters)


def _split(whole: Leaf, quoting: int, containers: list[Container]) -> Iterator[Leaf]:
    text, done = whole.text, 0
    if quoting < _DEEPEST_QUOTING and "\\" in text and _QUOTED.fullmatch(text):
        inner = Leaf(*_decoded(whole, 1, len(text) - 1), whole.path, whole.siblings)
        yield from _split(inner, quoting + 1, containers)
        return
    while quoting < _DEEPEST_QUOTING and (opening := _OPENING.search(text, done)):
        start = opening.start()
        while start > done and text[start - 1] in "{[(":
            start -= 1
        if start > done:
            yield whole.part(done, start)
        found, done = _structure(whole, start, quoting, containers)
        yield from found
    if done < len(text):
        yield whole.part(done, len(text)) if done else whole


def _structure(whole: Leaf, start: int, quoting: int, containers: list[Container]) -> tuple[list[Leaf], int]:
    """The leaves of the structure that opens at `start`, and where it ends."""
    found: list[Leaf] = []
    stack = [Container(whole.path, False, whole.siblings, found)]

    def close(*, is_filled: bool) -> None:
        if is_filled:
            stack[-1].end_slot()
        closed = stack.pop()
        if len(stack) < _DEEPEST_PATH:
            containers.append(closed)

    group = None
    for item in _ITEM.finditer(whole.text, start):
        top, previous, group = stack[-1], group, item.lastgroup
        if group == "open":
            outer_keys = top.keys if len(stack) > 1 else None
            top.child = Container(top.child_path(), item[0] == "[", set(), found, outer_keys, start=len(found))
            stack.append(top.child)
        elif group == "close":
            close(is_filled=previous not in ("open", "comma"))
            if len(stack) == 1:
                return found, item.end()
        elif group == "comma":
            top.end_slot()
        elif group in ("names", "keyword"):
            text, offsets = _decoded(whole, *item.span("string" if group == "names" else "keyword"))
            found.append(Leaf(text, offsets, top.path, is_key=True))
            top.key, top.start = text, len(found)
            top.keys.add(text)
        elif group == "string":
            leaf = Leaf(*_decoded(whole, *item.span("string")), top.child_path(), top.keys)
            found += _split(leaf, quoting + 1, containers)
        elif not _CONSTANT.fullmatch(item[0]):
            number = _NUMBER.fullmatch(whole.text, *item.span())
            first, last = number.span(1) if number else item.span()
            offsets = whole.offsets[first : last + 1]
            found.append(Leaf(whole.text[first:last], offsets, top.child_path(), top.keys, is_number=bool(number)))
            if number and number[2] and len(number[2]) > 3 and not number[3]:
                found[-1].decimal = whole.part(first, number.end(2))
    while len(stack) > 1:
        close(is_filled=True)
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
