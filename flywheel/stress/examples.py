"""Made-up arguments that fit a tool's schema. No value is taken from a conversation."""

import math
import re
import uuid
from datetime import date, timedelta
from random import Random
from typing import Any

from flywheel.core.json_values import as_dict, as_list
from flywheel.core.messages import Tool
from flywheel.core.schemas import violations
from flywheel.core.text import name_words
from flywheel.stress.dates import wants_iso_date
from flywheel.stress.values import of_same_shape
from flywheel.stress.variants import Unsound, is_identifier, is_number

_MAX_DEPTH = 5
_CANNOT = "no value could be made that surely fits the schema"
_QUOTED = re.compile(
    r"""(?:such as|e\.g\.?|for example|example|like|either|one of)[,:]? +['"`]([^'"`]{1,80})['"`]""", re.IGNORECASE
)
_HAS_SYNTAX = re.compile(r"\b(format\w*|iso|json|syntax|one of|either|options|values|separated|code|abbrev\w+)\b", re.I)
_BY_WORD = {
    "city location destination origin place": ["Lisbon", "Denver", "Osaka", "Nairobi", "Leeds"],
    "country": ["Portugal", "Canada", "Japan", "Kenya"],
    "currency": ["EUR", "USD", "JPY", "CAD"],
    "language": ["French", "Spanish", "German"],
    "address street": ["14 Alder Road", "203 Harbour Street", "7 Mill Lane"],
    "zip zipcode postcode postal": ["80203", "10027", "94110"],
    "first firstname": ["Imani", "Tomas", "Keiko"],
    "last lastname surname": ["Okafor", "Lindqvist", "Moreau"],
    "full person customer recipient guest passenger patient": ["Imani Okafor", "Tomas Moreau", "Keiko Lindqvist"],
    "query q keywords keyword topic search": ["gift wrapping", "winter opening hours", "spare parts"],
    "reason message note comment summary description text body": ["Plans have changed", "Please handle this today"],
    "time": ["09:30", "14:15", "18:00"],
}
_WORDS = {word: values for words, values in _BY_WORD.items() for word in words.split()}
# Such a parameter takes one of a few words, which a schema without an enum does not tell.
_CLOSED_SETS = frozenset(
    "type kind mode unit units category status state genre method level action sort timezone".split()
)
_LABELS = ["Aurora", "Juniper", "Meridian", "Solstice", "Halcyon"]


class Examples:
    def __init__(self, tool: Tool, today: date, rng: Random) -> None:
        self._tool, self._rng = tool, rng
        self._day, self._number = today, 0  # each grows, so that a start comes before its end
        self._used: list[str] = []

    def arguments(self) -> dict[str, Any]:
        arguments = self._object(self._tool.parameters, 0)
        if violations(self._tool, arguments):
            raise Unsound(_CANNOT)
        return arguments

    def _object(self, schema: dict[str, Any], depth: int) -> dict[str, Any]:
        made: dict[str, Any] = {}
        required = as_list(schema.get("required"))
        for name, part in as_dict(schema.get("properties")).items():
            if name in required or not (required or made) or self._rng.random() < 0.4:
                try:
                    made[name] = self._value(name, as_dict(part), depth + 1)
                except Unsound:
                    if name in required:
                        raise
        if depth and not made:
            raise Unsound(_CANNOT)
        return made

    def _value(self, name: str, schema: dict[str, Any], depth: int) -> Any:
        if depth > _MAX_DEPTH:
            raise Unsound(_CANNOT)
        if inner := self._inner(schema):
            outer = {key: item for key, item in schema.items() if key not in ("$ref", "anyOf", "oneOf", "allOf")}
            return self._value(name, inner | outer, depth + 1)
        if choices := [schema["const"]] if "const" in schema else as_list(schema.get("enum")):
            return self._fresh([choice for choice in choices if choice is not None] or choices)
        kinds = [kind for kind in as_list(schema.get("type")) if kind != "null"] or [schema.get("type")]
        match kinds[0]:
            case "object":
                return self._object(schema, depth)
            case "array":
                item = {"description": schema.get("description")} | as_dict(schema.get("items"))
                count = schema["minItems"] if type(schema.get("minItems")) is int else 1
                return [self._value(name.removesuffix("s"), item, depth + 1) for _ in range(min(max(count, 1), 10))]
            case "boolean":
                return self._rng.random() < 0.5
            case "integer" | "number":
                return self._amount(set(name_words(name)), schema, is_whole=kinds[0] == "integer")
            case "string":
                return self._text(name_words(name), schema)
        raise Unsound(_CANNOT)

    def _inner(self, schema: dict[str, Any]) -> dict[str, Any]:
        if isinstance(reference := schema.get("$ref"), str):
            target = self._tool.parameters
            for key in reference.split("/")[1:]:
                target = as_dict(target.get(key))
            return target
        choices = [as_dict(item) for key in ("anyOf", "oneOf", "allOf") for item in as_list(schema.get(key))]
        return next((choice for choice in choices if choice.get("type") != "null"), {})

    def _fresh(self, choices: list[Any]) -> Any:
        """So that a trip does not end where it starts."""
        choice = self._rng.choice([choice for choice in choices if repr(choice) not in self._used] or choices)
        self._used.append(repr(choice))
        return choice

    def _amount(self, words: set[str], schema: dict[str, Any], *, is_whole: bool) -> float:
        self._number += self._rng.randint(2, 6)
        number: float = self._number if is_whole else self._number + self._rng.choice([0.25, 0.5, 0.75])
        if "year" in words:
            number = self._day.year - self._rng.randint(1, 5)
        elif words & {"total", "max", "maximum"}:  # above its parts, wherever they are listed
            number += 20
        elif not is_whole and words & {"rate", "probability", "ratio", "p", "alpha", "threshold"}:
            number = self._rng.choice([0.05, 0.1, 0.25])
        low, high = (
            next((schema[key] for key in keys if is_number(schema.get(key))), limit)
            for keys, limit in (
                (("minimum", "exclusiveMinimum"), -math.inf),
                (("maximum", "exclusiveMaximum"), math.inf),
            )
        )
        if not low < number < high:
            number = low + number if high == math.inf else high - 1 if low == -math.inf else (low + high) / 2
        return math.ceil(number) if is_whole else number

    def _text(self, words: tuple[str, ...], schema: dict[str, Any]) -> str:
        described, kind, rng = str(schema.get("description") or ""), schema.get("format"), self._rng
        shown = [*as_list(schema.get("examples")), schema.get("example"), schema.get("example_value")]
        examples = [item for item in shown if item and isinstance(item, str)] + _QUOTED.findall(described)
        if wants_iso_date(schema) or (kind is None and "date" in words and not _HAS_SYNTAX.search(described)):
            return self._date(words, kind, described)
        if examples:
            example: str = self._fresh(examples)
            return of_same_shape(example, rng) if is_identifier(example) else example
        if kind == "uuid":
            return str(uuid.UUID(int=rng.getrandbits(128), version=4))
        if kind == "email" or words[-1:] == ("email",) or words[-2:] == ("email", "address"):
            return (
                f"{rng.choice(_WORDS['first'])}.{rng.choice(_WORDS['last'])}{rng.randint(10, 99)}@example.com".lower()
            )
        if kind in ("uri", "url") or "url" in words:
            return f"https://example.com/{rng.choice(_LABELS).lower()}"
        if "phone" in words:
            return f"202-555-01{rng.randint(10, 99)}"
        is_id = words[-1:] in (("id",), ("number",), ("reference",))
        head = next((word for word in reversed(words) if word not in ("name", "code")), "")
        if known := _WORDS.get(head):
            if not _HAS_SYNTAX.search(described) or known is _WORDS["currency"] or known is _WORDS["zip"]:
                return str(self._fresh(known))
        elif (is_id or re.search(r"'s (\w+ )?(id|code)\b", described)) and "format" not in described.lower():
            return f"{(words[0] if words else 'id')[:3].upper()}-{rng.randint(10_000, 99_999)}"
        elif not kind and not _HAS_SYNTAX.search(described) and head not in _CLOSED_SETS:
            return str(self._fresh(_LABELS))
        raise Unsound(_CANNOT)

    def _date(self, words: tuple[str, ...], kind: Any, described: str) -> str:
        if {"dob", "birth", "birthday", "birthdate"}.intersection(words):
            return (date(1970, 1, 1) + timedelta(days=self._rng.randrange(10_000))).isoformat()
        self._day += timedelta(days=self._rng.randint(1, 9))
        if kind == "date-time":
            return f"{self._day}T10:00:00Z"
        clock = re.search(r"([T ])(?:hh|%h|\d\d):(?:mm|%m|\d\d)(:)?", described, re.IGNORECASE)
        return f"{self._day}{clock[1]}10:00{':00' if clock[2] else ''}" if clock else self._day.isoformat()
