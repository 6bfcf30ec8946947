"""Values that have a key outside JSON: in XML elements, encoded queries, tables and "Label: value" lines."""

import re
from collections.abc import Iterator
from urllib.parse import unquote

from flywheel.privacy import kinds
from flywheel.privacy.blobs import long_encoded_texts
from flywheel.privacy.fields import BUSINESS, MAYBE_PERSON, meaning_of_field, meaning_of_key, value_in_field
from flywheel.privacy.json_scanner import Leaf, scan
from flywheel.privacy.text_tables import cells_in

_ELEMENT = re.compile(r"<(?P<key>[\w:-]{2,60}+)(?P<attributes> [^<>]{0,200}+)?>(?P<value>[^<>]{1,200}+)</(?P=key)>")
_NAME_ATTRIBUTE = re.compile(r""" (?:name|key)=["']([^"']{2,60})""")
_ENCODED = re.compile(
    r"""(?:[?&;]|(?<![^\s"'])(?=[\w.\[\]-]{1,60}+=[^\s&]{0,200}?(?:%[\dA-Fa-f]{2}|&)))
        (?P<key>[\w.\[\]%-]{1,60}+)=(?P<value>[^\s&\#"'<>%+]*+[%+][^\s&\#"'<>]*+)
      | (?:(?<![\w-])(?P<before>[\w-]{2,40}+))?[/:]
        (?P<segment>[\w.~+,-]*+%[\dA-Fa-f]{2}[\w.~+,%-]*+)(?![@:])""",
    re.VERBOSE,
)
_BIRTH_PARAMETER = re.compile(r"[?&](?P<key>(?i:dob|birth)[\w\[\]]{3,12}+)=(?P<value>\d{1,4}+)(?![^\s&#\"'])")
_TAG = re.compile(r"<(/?)([\w:-]{1,60}+)(?: [^<>]{0,200}+)?(?<!/)>")
_ENCODED_CHARACTER = re.compile(r"%[0-7][\da-f]|%[c-f][\da-f](?:%[89ab][\da-f]){1,3}|.", re.IGNORECASE)
_LABELLED_LINE = re.compile(
    r"^[ \t*|>-]{0,40}+(?P<key>\w[\w .-]{1,40}+)[* ]{0,3}+[:：|│][* ]{0,40}+"
    r"(?P<value>[^\r\n|]{2,120}+)[|\r ]*+$",
    re.MULTILINE,
)
_PLAIN_WORDS = re.compile(r"[A-Z]?[a-z ]+\W*")
_DEEPEST_ENCODING = 3
_LONGEST_HEADING = 4  # words

Keyed = tuple[int, int, list[Leaf]]  # a value's leaves, and where it stands in the text around it


def split_by_markup(whole: Leaf, encodings: int = 0) -> list[Leaf]:
    """The values whose keys say what they are, and the prose between them."""
    text = whole.text
    found = [
        *((run.start, run.end, list[Leaf]()) for run in long_encoded_texts(text) if not encodings),
        *(_elements(whole) if "</" in text else ()),
        *(_encoded(whole, encodings) if "%" in text or ("+" in text and "=" in text) else ()),
        *(_birth_parameters(whole) if "=" in text else ()),
        *(_labelled_lines(whole) if ":" in text or "|" in text or not text.isascii() else ()),
        *(_cells(whole) if "\n" in text or "</" in text else ()),
    ]
    if not found:
        return [whole]
    parts, done = [], 0
    for start, end, value in sorted(found, key=lambda keyed: keyed[:2]):
        if start >= done:
            parts += [whole.part(done, start), *value]
            done = end
    return [*parts, whole.part(done, len(text))]


def _keyed(
    whole: Leaf, start: int, end: int, key: str, siblings: set[str], parent: str = "", *, is_sure: bool
) -> Iterator[Keyed]:
    """Only markup that is surely markup can shield a value as a business value."""
    value = whole.part(start, end)
    value.path, value.siblings = (*whole.path, key), siblings
    value.named = (*whole.keys, parent, key) if parent else (*whole.keys, key)
    meaning = meaning_of_field(value.keys, siblings)
    if is_sure if meaning == BUSINESS else meaning and value_in_field(meaning, value.text):
        yield start, end, [value]


def _elements(whole: Leaf) -> Iterator[Keyed]:
    elements = list(_ELEMENT.finditer(whole.text))
    siblings = {element["key"] for element in elements}
    parents, opened = dict[int, str](), list[str]()
    for tag in _TAG.finditer(whole.text) if elements else ():
        if not tag[1]:
            parents[tag.start()] = "".join(opened[-1:])
            opened.append(tag[2])
        elif opened:
            opened.pop()
    for element in elements:
        name = _NAME_ATTRIBUTE.search(element["attributes"] or "")
        key = name[1] if name and not meaning_of_key(element["key"]) else element["key"]
        yield from _keyed(whole, *element.span("value"), key, siblings, parents.get(element.start(), ""), is_sure=True)


def _encoded(whole: Leaf, encodings: int) -> Iterator[Keyed]:
    """Parts of URLs and forms, decoded whatever their key, since escapes hide them from every recognizer."""
    for found in _ENCODED.finditer(whole.text) if encodings < _DEEPEST_ENCODING else ():
        group = "value" if found["value"] else "segment"
        start, end = found.span(group)
        plus = " " if group == "value" and "@" not in found[group] else "+"  # with an @, it was never encoded
        pieces = list(_ENCODED_CHARACTER.finditer(whole.text, start, end))
        text = "".join(plus if piece[0] == "+" else unquote(piece[0])[0] for piece in pieces)
        if text != found[group]:
            offsets = [*(whole.offsets[piece.start()] for piece in pieces), whole.offsets[end]]
            key = found["key"] or found["before"] or ""
            if group == "segment" and meaning_of_key(key) in (kinds.SECRET, BUSINESS):
                key = ""  # what follows /token/ or /orders/ need not be one
            leaves, _ = scan(Leaf(text, offsets, (*whole.path, unquote(key))))
            yield start, end, [part for leaf in leaves for part in split_by_markup(leaf, encodings + 1)]


def _birth_parameters(whole: Leaf) -> Iterator[Keyed]:
    for found in _BIRTH_PARAMETER.finditer(whole.text):
        yield from _keyed(whole, *found.span("value"), found["key"], set(), is_sure=True)


def _labelled_lines(whole: Leaf) -> Iterator[Keyed]:
    for line in _LABELLED_LINE.finditer(whole.text):
        key, value = line["key"].strip(), line["value"].strip()
        meaning = meaning_of_key(key)
        # Any words have the shape of some kinds, as in "Login: failed" and "Password: at least 8 characters".
        is_remark = _PLAIN_WORDS.fullmatch(value) and not (key.lower() == "password" and " " not in value)
        is_remark = is_remark or (meaning in (kinds.SECRET, kinds.USER_ID) and " " in value and "=" not in value)
        if meaning == kinds.PERSON:
            is_remark = not (value.istitle() or value.upper() == value) or value.count(" ") > 2 or ";" in value
        if meaning != MAYBE_PERSON and not is_remark and key.count(" ") < _LONGEST_HEADING:
            yield from _keyed(whole, *line.span("value"), key, set(), is_sure=False)


def _cells(whole: Leaf) -> Iterator[Keyed]:
    for start, end, heading, siblings, is_sure in cells_in(whole.text):
        yield from _keyed(whole, start, end, heading, siblings, is_sure=is_sure)
