"""Values in JSON whose key stands elsewhere: in a list of columns, in a first row, or beside them as a name."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache

from flywheel.privacy import kinds
from flywheel.privacy.commands import passwords_in_commands
from flywheel.privacy.fields import HAVE_ANY_SHAPE, STREET_LINE, TYPE_TAGS, meaning_of_key, names_an_identifier
from flywheel.privacy.json_scanner import ITEM, Container, Leaf, Slot

_LISTS_COLUMNS = re.compile(r"(?i)col|field|head|row_?type|meta|keys|names|description|schema|labels")
_LISTS_ONE_ROW = re.compile(r"(?i)row|values|data|record|result")
_LISTS_CELLS = {"f", "c", "Data", "data", "values", "cells", "row", "dimensionValues"}
_NAMING_KEYS = (
    *("name", "key", "column_name", "columnname", "column", "field_name", "fieldname", "field", "label", "title"),
    *("attribute", "property", "trait_type", "question", "header", "type", "kind", "system", "id"),
)
_HEADING_KEYS = (*_NAMING_KEYS, "varcharvalue", "formattedvalue", "value", "text", "v")
_NAMES_ITS_NEIGHBOUR = re.compile(rf"(?i)(?:{'|'.join(_NAMING_KEYS)})|\w{{1,20}}(?:name|key|label)")
_HOLDS_A_VALUE = re.compile(r"(?i)\w{0,20}values?|val|answer")
_HOLDS_ANYTHING = {"text", "content", "date", "number"}  # so it is named only where the value's shape must agree
_OF_ANY_SHAPE = (*HAVE_ANY_SHAPE, kinds.PERSON, STREET_LINE)
_MOST_NAMING_LEAVES = 8
_IS_A_VALUE = re.compile(r"@|\d(?:\W?\d){6}")
_MOST_TITLE_ROWS = 3
_MOST_ARGUMENTS = 100


def name_values(containers: Sequence[Container]) -> None:
    """Give each such leaf its key. Containers come in the order in which they close, so inner ones first."""
    columns = {
        container: headings
        for container in containers
        if not container.keys and container.slots
        if _is_outermost(container) or _LISTS_COLUMNS.search(_last_key(container))
        if _are_headings(headings := _headings(container))
        and not (_is_outermost(container) and container.slots[0].child)
    }
    # A table's columns are the nearest before it, or else the first after it.
    by_width = {len(headings): headings for headings in reversed(columns.values())}
    for container in containers:
        if container.keys:
            _name_by_neighbour(container)
        elif container in columns:
            by_width[len(container.slots)] = columns[container]
        elif rows := [row for slot in container.slots if slot.child and (row := _row_of(slot.child))]:
            if headings := by_width.get(len(rows[0].slots), []):
                _name_cells(rows, headings)
            else:
                _name_by_first_cells(rows)
        elif len(container.slots) in by_width and _is_lone_row(container):
            _name_cells([container], by_width[len(container.slots)])
        elif 1 < len(container.slots) < _MOST_ARGUMENTS:
            _name_passwords(container)


def _is_outermost(container: Container) -> bool:
    return container.outer_keys is None


def _last_key(container: Container) -> str:
    return "".join(container.path[-1:])


def _is_lone_row(container: Container) -> bool:
    """A tuple, as after SQL's VALUES, or a list such as "row" that is not among other rows."""
    if _is_outermost(container):
        return not container.is_list
    return bool(_LISTS_ONE_ROW.fullmatch(_last_key(container))) and container.path[-2:-1] != (ITEM,)


def _row_of(item: Container) -> Container | None:
    if not item.keys:
        return item
    if _LISTS_CELLS.isdisjoint(item.keys):
        return None
    return next((s.child for s in item.slots if s.key in _LISTS_CELLS and s.child and not s.child.keys), None)


def _text(container: Container, slot: Slot) -> str:
    is_text = slot.end - slot.start == 1 and not container.leaves[slot.start].is_number
    return container.leaves[slot.start].text if is_text else ""


def _members(container: Container, keys: Iterable[str]) -> list[str]:
    texts = {str(slot.key).lower(): _text(container, slot) for slot in container.slots}
    return [texts[key] for key in keys if texts.get(key)]


def _heading(container: Container, slot: Slot) -> str:
    """A column is a name, an object with a name, or a tuple that starts with one, as in a cursor's description."""
    if not (column := slot.child):
        return _text(container, slot)
    if column.keys:
        return next(iter(_members(column, _HEADING_KEYS)), "")
    return _text(column, column.slots[0]) if column.slots else ""


def _headings(container: Container) -> list[str]:
    return [_heading(container, slot) for slot in container.slots]


def _are_headings(texts: list[str]) -> bool:
    return any(map(names_an_identifier, texts)) and not any(map(_IS_A_VALUE.search, texts))


def _name_by_first_cells(rows: list[Container]) -> None:
    """Headings run along one of the first rows, or down the first column."""
    firsts = [_heading(row, row.slots[0]) if row.slots else "" for row in rows]
    for number, row in enumerate(rows[: min(_MOST_TITLE_ROWS, len(rows) - 1)]):
        headings = _headings(row)
        down = sum(map(names_an_identifier, set(firsts[number:])))
        is_title = len(headings) == 1 and len(rows[-1].slots) > 1
        if _are_headings(headings) and not is_title and sum(map(names_an_identifier, headings)) >= down:
            _name_cells(rows[number:], headings)
            return
    if _are_headings(firsts):
        siblings = set(firsts)
        for row, heading in zip(rows, firsts, strict=True):
            for slot in row.slots:
                _name(row, slot, heading, siblings)


def _name_cells(rows: list[Container], headings: list[str]) -> None:
    siblings = set(headings)
    for row in rows:
        for slot, heading in zip(row.slots, headings, strict=False):  # a sheet leaves out empty cells at a row's end
            _name(row, slot, heading, siblings)


def _name_by_neighbour(container: Container) -> None:
    """As in {"name": "phone", "value": ...}."""
    if container.outer_keys is not None and container.keys <= TYPE_TAGS:
        for slot in container.slots:
            if not slot.child:
                for leaf in container.leaves[slot.start : slot.end]:
                    leaf.siblings = container.outer_keys
    elif any(map(_holds_a_value, container.keys)):
        naming = (slot for slot in container.slots if slot.key and _NAMES_ITS_NEIGHBOUR.fullmatch(slot.key))
        leaves = (container.leaves[slot.start : min(slot.end, slot.start + _MOST_NAMING_LEAVES)] for slot in naming)
        texts = (leaf.text for few in leaves for leaf in few if not leaf.is_key)
        if name := next(filter(names_an_identifier, texts), ""):
            is_loose = meaning_of_key(name) in _OF_ANY_SHAPE
            for slot in container.slots:
                if slot.key and _holds_a_value(slot.key) and not (is_loose and slot.key in _HOLDS_ANYTHING):
                    _name(container, slot, name, container.keys, replaced=1)


@lru_cache(maxsize=4096)
def _holds_a_value(key: str) -> bool:
    return key in _HOLDS_ANYTHING or bool(_HOLDS_A_VALUE.fullmatch(key))


def _name(container: Container, slot: Slot, key: str, siblings: set[str], replaced: int = 0) -> None:
    depth = len(container.path) + (container.is_list or slot.key is not None)
    for leaf in container.leaves[slot.start : slot.end] if key else ():
        if leaf.text == key:
            leaf.is_key = True
        elif not leaf.is_key:
            leaf.named = (*leaf.keys[: depth - replaced], key, *leaf.keys[depth:])
            if len(leaf.path) <= depth + 1:
                leaf.siblings = siblings


def _name_passwords(container: Container) -> None:
    """A command that is given as a list of arguments."""
    arguments: list[Leaf] = [container.leaves[slot.start] for slot in container.slots if _text(container, slot)]
    if not any(leaf.text.startswith("-") for leaf in arguments):
        return
    words = [leaf.text if " " not in leaf.text else "_" for leaf in arguments]
    for span in passwords_in_commands(" ".join(words)):
        start = 0
        for leaf, word in zip(arguments, words, strict=True):
            if start <= span.start and span.end <= start + len(word) and word == leaf.text:
                password = leaf.part(span.start - start, span.end - start)
                leaf.text, leaf.offsets, leaf.named = password.text, password.offsets, (*leaf.path, "password")
            start += len(word) + 1
