"""The shape of a tool's results: fields, types, and only such values as many customers share."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

from flywheel.privacy.fields import BUSINESS, meaning_of_key

Sample = tuple[str, Any]  # whose conversation it came from, and the value

_MIN_OWNERS = 3
_MAX_VALUES, _MAX_VALUE_CHARACTERS, _USUAL_SHARE = 10, 40, 0.9
_MAX_FIELDS, _MAX_DEPTH = 60, 8


def shape_of(samples: Sequence[Sample], depth: int = 0, key: str = "") -> str:
    """Such as `{id: "A-000", total: number, status: "paid" | "shipped", items: [{sku: text}], note?: text}`."""
    if depth > _MAX_DEPTH:
        return "..."
    by_type: dict[type, list[Sample]] = defaultdict(list)
    for owner, value in samples:
        by_type[float if type(value) is int else type(value)].append((owner, value))
    shapes = []
    for kind, own in by_type.items():
        if kind is dict:
            shapes.append(_object(own, depth))
        elif kind is list:
            shapes.append(f"[{shape_of([(owner, item) for owner, items in own for item in items], depth + 1, key)}]")
        elif kind is str:
            shapes.append(_text(own) if meaning_of_key(key) in (None, BUSINESS) else "text")
        else:
            shapes.append("number" if kind is float else "bool" if kind is bool else "null")
    return " | ".join(shapes)


def _object(samples: list[Sample], depth: int) -> str:
    by_key: dict[str, list[Sample]] = defaultdict(list)
    for owner, fields in samples:
        for key, value in fields.items():
            by_key[key].append((owner, value))
    enough = min(_MIN_OWNERS, _owners(samples))
    fields = [key for key, own in by_key.items() if _owners(own) >= enough and re.fullmatch(r"\D{1,60}\d?", key)]
    parts = [
        f"{key}{'?' * (len(by_key[key]) < len(samples))}: {shape_of(by_key.pop(key), depth + 1, key)}"
        for key in fields[:_MAX_FIELDS]
    ]
    if by_key:  # a map by id, or rare fields
        keys = _text([(owner, key) for key, own in by_key.items() for owner, _ in own])
        parts.append(f"<{keys}>: {shape_of([sample for own in by_key.values() for sample in own], depth + 1)}")
    return f"{{{', '.join(parts)}}}"


def _text(samples: list[Sample]) -> str:
    by_form: dict[str, list[Sample]] = defaultdict(list)
    for sample in samples:
        if len(sample[1]) <= _MAX_VALUE_CHARACTERS:
            by_form[re.sub(r"\d", "0", sample[1])].append(sample)
    shared = Counter({form: len(own) for form, own in by_form.items() if _owners(own) >= _MIN_OWNERS})
    usual = dict(shared.most_common(_MAX_VALUES))
    if len(by_form) > 2 * _MAX_VALUES or sum(usual.values()) < _USUAL_SHARE * len(samples):
        return "text"
    forms = [json.dumps(form, ensure_ascii=False) for form in usual]
    return " | ".join(forms + ["text"] * (sum(usual.values()) < len(samples)))


def _owners(samples: list[Sample]) -> int:
    return len({owner for owner, _ in samples})
