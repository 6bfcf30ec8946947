"""Identifiers that no one leaf shows: a date in three fields, and coordinates that are somebody's home."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache

from flywheel.privacy import kinds
from flywheel.privacy.dates import dates_in
from flywheel.privacy.fields import STREET_LINE, TYPE_TAGS, meaning_of_field, meaning_of_key
from flywheel.privacy.json_scanner import ITEM, Leaf, Path
from flywheel.privacy.tokens import tokens_of

_PARTS = {
    word: part
    for part, words in {
        "day": "day dd tag dia jour giorno dag 日",
        "month": "month mm monat mes mois mese maand 月",
        "year": "year yyyy jahr ano annee anno jaar 年",
    }.items()
    for word in words.split()
}
_LEAP_YEAR = "1904"  # for a birthday that has none
_BIRTH = re.compile(r"(?i)birth|(?<![a-z])dob|born|geburt|geboorte|naci|nasc|naiss|生")
_COORDINATE_KEY = re.compile(
    r"(?:^|_)(?:lat|latitude?|lo?ng|lon|longitude?|latlng|latlon|coord\w*|geo|gps|location|position|ll)$"
)
_HOME = re.compile(
    r"(?i)home|house|residen|addr|shipping|billing|delivery|drop_?off|pick_?up|customer|user|patient|member|person"
    r"|contact|profile|device|wohn|domicil"
)
_OF_A_PERSON = (kinds.ADDRESS, STREET_LINE, kinds.PERSON, kinds.USER_ID, kinds.BIRTH_DATE)
_DEGREES = re.compile(r"(?<![\d.])\d{1,3}\.\d{3,}")


@lru_cache(maxsize=4096)
def _part_of_date(key: str) -> tuple[str, str] | None:
    """Which part of a date a key names, and the rest of the key."""
    tokens = tokens_of(key[-60:].replace("birthmonth", "birth_month").replace("birthyear", "birth_year"))
    tokens = ["birth", "day"] if tokens == ["birthday"] else tokens
    parts = [_PARTS[token] for token in tokens if token in _PARTS]
    return (parts[0], "_".join(token for token in tokens if token not in _PARTS)) if len(parts) == 1 else None


def own_keys(leaf: Leaf) -> Path:
    return tuple(key for key in leaf.keys if key not in TYPE_TAGS)


def split_dates(leaves: Sequence[Leaf]) -> Iterator[tuple[Leaf, list[Leaf], bool]]:
    """Each date as one leaf whose characters stand where its parts do, those parts, and whether it is a birth's."""
    groups: list[tuple[Path, dict[str, Leaf]]] = []
    latest: dict[Path, dict[str, Leaf]] = {}
    for leaf in leaves:
        if leaf.is_key or len(leaf.text) > len("septiembre") or not leaf.keys:
            continue
        key = leaf.keys[-1]
        if key in TYPE_TAGS:
            key = "".join(own_keys(leaf)[-1:])
        if key == ITEM and leaf.is_number and meaning_of_field(leaf.keys, ()) == kinds.BIRTH_DATE:
            name = own_keys(leaf)  # as in [1981, 3, 14]
            part = "year" if len(leaf.text) == 4 else "day" if "month" in latest.get(name, ()) else "month"
        elif found := _part_of_date(key):
            part, name = found[0], (*own_keys(leaf)[:-1], found[1])
        else:
            continue
        if name not in latest or part in latest[name]:
            latest[name] = {}
            groups.append((name, latest[name]))
        latest[name][part] = leaf
    for name, parts in groups:
        if "day" in parts and "month" in parts and (date := _joined(parts)):
            is_birth = any(_BIRTH.search(key) or meaning_of_key(key) == kinds.BIRTH_DATE for key in name[-4:])
            yield date, [parts["day"], parts["month"]], is_birth


def _joined(parts: dict[str, Leaf]) -> Leaf | None:
    day, month = parts["day"], parts["month"]
    year = parts["year"].text if "year" in parts and len(parts["year"].text) == 4 else _LEAP_YEAR
    # The year is never rewritten, so it needs no place. Each separator stands where the part before it ends.
    offsets = [*[month.offsets[0]] * 5, *month.offsets, *day.offsets]
    date = Leaf(f"{year}-{month.text}-{day.text}", offsets, day.path[:-1], is_number=day.is_number or month.is_number)
    return date if any(found.match[0] == date.text for found in dates_in(date.text)) else None


@lru_cache(maxsize=4096)
def _is_coordinate_key(key: str) -> bool:
    return bool(_COORDINATE_KEY.search("_".join(tokens_of(key[-60:]))))


def _is_personal(leaf: Leaf) -> bool:
    """Whether the record that has this leaf is about a person or their home."""
    return not leaf.is_key and (leaf.text.lower() == "home" or meaning_of_field(leaf.keys, ()) in _OF_A_PERSON)


def coordinates(leaves: Sequence[Leaf]) -> Iterator[tuple[Leaf, list[Leaf], bool]]:
    """Leaves with coordinates, their figures, and whether a key such as `home` or their record says whose."""
    records: set[Path] | None = None
    for leaf in leaves:
        whole = leaf.decimal or leaf
        if "." not in whole.text or len(whole.text) > 60 or leaf.is_key:
            continue
        keys = [key for key in own_keys(leaf) if key != ITEM]
        if not keys or not _is_coordinate_key(keys[-1]) or any(map(str.isalpha, whole.text.strip("POINT"))):
            continue
        if records is None:
            records = {own_keys(other)[:-1] for other in leaves if _is_personal(other)}
        path = own_keys(leaf)
        is_home = any(map(_HOME.search, keys)) or any(path[:depth] in records for depth in range(len(path)))
        if figures := [whole.part(*degrees.span()) for degrees in _DEGREES.finditer(whole.text)]:
            yield leaf, figures, is_home
