"""Values that have a key outside JSON: in XML elements, encoded queries, tables and "Label: value" lines."""

import re
from collections.abc import Iterator
from urllib.parse import unquote_plus

from flywheel.privacy import kinds
from flywheel.privacy.fields import BUSINESS, MAYBE_PERSON, meaning_of_field, meaning_of_key, value_in_field
from flywheel.privacy.json_scanner import Leaf

_ELEMENT = re.compile(r"<(?P<key>[\w:-]{2,60}+)(?: [^<>]{0,200}+)?>(?P<value>[^<>]{1,200}+)</(?P=key)>")
_PARAMETER = re.compile(r"[?&](?P<key>[\w.-]{1,60}+)=(?P<value>[^\s&#\"'<>%+]*+[%+][^\s&#\"'<>]*+)")
_ENCODED_CHARACTER = re.compile(r"%[0-7][\da-f]|%[c-f][\da-f](?:%[89ab][\da-f]){1,3}|.", re.IGNORECASE)
_LABELLED_LINE = re.compile(
    r"^[ \t*|>-]{0,12}+(?P<key>\w[\w .-]{1,30}+)[* ]{0,3}+[:|][* ]{0,8}+(?P<value>[^\r\n|]{2,120}+)[|\r ]*+$",
    re.MULTILINE,
)
_PLAIN_WORDS = re.compile(r"[A-Z]?[a-z ]+\W*")
_LINE = re.compile(r"[^\r\n]+")
_CELLS = {mark: re.compile(rf'(?:^|[{mark}]) *+(?:"([^"]*+)"|([^{mark}]*+))') for mark in "|\t;,"}
_LONGEST_HEADING = 4  # words

Keyed = tuple[int, int, Leaf]  # a value, and where it stands in the text around it


def split_by_markup(whole: Leaf) -> list[Leaf]:
    """The values whose keys say what they are, and the prose between them."""
    text = whole.text
    found = [
        *(_elements(whole) if "</" in text else ()),
        *(_parameters(whole) if "=" in text else ()),
        *(_labelled_lines(whole) if ":" in text or "|" in text else ()),
        *(_cells(whole) if "\n" in text else ()),
    ]
    if not found:
        return [whole]
    parts, done = [], 0
    for start, end, value in sorted(found, key=lambda keyed: keyed[:2]):
        if start >= done:
            parts += [whole.part(done, start), value]
            done = end
    return [*parts, whole.part(done, len(text))]


def _keyed(whole: Leaf, start: int, end: int, key: str, siblings: set[str], *, is_sure: bool) -> Iterator[Keyed]:
    """Only markup that is surely markup can shield a value as a business value."""
    value = whole.part(start, end)
    value.path, value.siblings = (*whole.path, key), siblings
    meaning = meaning_of_field(value.path, siblings)
    if is_sure if meaning == BUSINESS else meaning and value_in_field(meaning, value.text):
        yield start, end, value


def _elements(whole: Leaf) -> Iterator[Keyed]:
    elements = list(_ELEMENT.finditer(whole.text))
    siblings = {element["key"] for element in elements}
    for element in elements:
        yield from _keyed(whole, *element.span("value"), element["key"], siblings, is_sure=True)


def _parameters(whole: Leaf) -> Iterator[Keyed]:
    """Values with escapes, decoded whatever their key, since escapes hide them from every recognizer."""
    for parameter in _PARAMETER.finditer(whole.text):
        start, end = parameter.span("value")
        if "@" not in parameter["value"]:  # or it was never encoded, and its plus is a plus
            pieces = list(_ENCODED_CHARACTER.finditer(whole.text, start, end))
            text = "".join(unquote_plus(piece[0])[0] for piece in pieces)
            offsets = [*(whole.offsets[piece.start()] for piece in pieces), whole.offsets[end]]
            yield start, end, Leaf(text, offsets, (*whole.path, parameter["key"]))


def _labelled_lines(whole: Leaf) -> Iterator[Keyed]:
    for line in _LABELLED_LINE.finditer(whole.text):
        key, value = line["key"].strip(), line["value"].strip()
        meaning = meaning_of_key(key)
        # Any words have the shape of some kinds, as in "Login: failed" and "Password: at least 8 characters".
        is_remark = _PLAIN_WORDS.fullmatch(value) and not (key.lower() == "password" and " " not in value)
        is_remark = is_remark or (meaning in (kinds.SECRET, kinds.USER_ID) and " " in value and "=" not in value)
        if meaning not in (kinds.PERSON, MAYBE_PERSON) and not is_remark and key.count(" ") < _LONGEST_HEADING:
            yield from _keyed(whole, *line.span("value"), key, set(), is_sure=False)


def _cells(whole: Leaf) -> Iterator[Keyed]:
    """The cells of Markdown tables and CSV. A table runs for as long as its lines have as many cells as the first."""
    mark, headings, siblings = "", list[str](), set[str]()
    for line in _LINE.finditer(whole.text):
        cells = list(_CELLS[mark].finditer(line[0])) if headings else []
        if headings and len(cells) == len(headings):
            for heading, cell in zip(headings, cells, strict=True):
                start = line.start() + cell.start(cell.lastindex or 0)
                end = start + len(cell[cell.lastindex or 0].rstrip())
                yield from _keyed(whole, start, end, heading, siblings, is_sure=mark == "|")
        elif mark := next((mark for mark in _CELLS if mark in line[0]), ""):
            headings = [cell[cell.lastindex or 0].strip(" *").lower() for cell in _CELLS[mark].finditer(line[0])]
            siblings = set(headings)
            if any(heading.count(" ") >= _LONGEST_HEADING or ":" in heading for heading in headings):
                headings = []
        else:
            headings = []
