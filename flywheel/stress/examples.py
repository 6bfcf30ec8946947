"""Made-up arguments that fit a tool's schema. No value is taken from a conversation."""

import math
import re
import uuid
from datetime import date, timedelta
from random import Random
from typing import Any

from flywheel.labelling.text import name_words
from flywheel.records import Tool
from flywheel.schemas import parameters_of, violations
from flywheel.spans.json_text import as_dict, as_list
from flywheel.stress import hints
from flywheel.stress.dates import wants_iso_date
from flywheel.stress.toolbox import in_words
from flywheel.stress.values import of_same_shape
from flywheel.stress.variants import Unsound, is_identifier, is_number, properties_of

_MAX_DEPTH, _MAX_ITEMS = 5, 10
_DAYS_BACK = 40  # room for several days, each up to 9 after the last
_CANNOT = "no value could be made that surely fits the schema"


def _is_series(schema: dict[str, Any]) -> bool:
    return as_dict(schema.get("items")).get("type") in ("integer", "number")


def _length(name: str, schema: dict[str, Any], *, has_series: bool) -> int:
    """One number is no series and no point, and labels must be as many as the numbers beside them."""
    usual = 3 if has_series else 1
    if _is_series(schema):
        usual = 2 if hints.PAIR.search(f"{' '.join(name_words(name))} {schema.get('description')}") else 3
    low, high = (schema[key] if type(schema.get(key)) is int else usual for key in ("minItems", "maxItems"))
    return max(1, min(max(low, min(usual, high)), _MAX_ITEMS))


class Examples:
    def __init__(self, tool: Tool, today: date, rng: Random) -> None:
        self._tool, self._rng = tool, rng
        self._day, self._number = today, 0  # each grows, so that a start comes before its end
        self._used: list[str] = []
        dates = [str(part.get("description")) for part in properties_of(tool).values() if wants_iso_date(part)]
        about = " ".join([in_words(tool), *dates])
        self._is_about_now = bool(hints.NOW.search(in_words(tool))) and not hints.PAST.search(about)
        if hints.PAST.search(about):
            self._day -= timedelta(days=_DAYS_BACK)

    def arguments(self) -> dict[str, Any]:
        arguments = self._object(parameters_of(self._tool), 0)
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
                length = _length(name, schema, has_series=any(map(_is_series, properties_of(self._tool).values())))
                return [self._value(name.removesuffix("s"), item, depth + 1) for _ in range(length)]
            case "boolean":
                return self._rng.random() < 0.5
            case "integer" | "number":
                return self._amount(set(name_words(name)), schema, is_whole=kinds[0] == "integer")
            case "string":
                return self._text(name_words(name), schema)
        raise Unsound(_CANNOT)

    def _inner(self, schema: dict[str, Any]) -> dict[str, Any]:
        if isinstance(reference := schema.get("$ref"), str):
            target = parameters_of(self._tool)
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
        number: float = self._number if is_whole else self._number + 0.5
        if words & {"year", "season"}:
            number = self._day.year - self._rng.randint(1, 5)
        elif words & {"total", "max", "maximum"}:  # above its parts, wherever they are listed
            number += 20
        elif not is_whole and words & {"rate", "probability", "ratio", "p", "alpha", "threshold"}:
            number = self._rng.choice([0.05, 0.1, 0.25])
        if stated := hints.RANGE.search(str(schema.get("description"))):
            schema = {"minimum": float(stated[1]), "maximum": float(stated[2])} | schema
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
        examples = [item for item in shown if item and isinstance(item, str)] + hints.QUOTED.findall(described)
        examples = examples or hints.LISTED.findall(described)
        if wants_iso_date(schema) or (kind is None and "date" in words and not hints.HAS_SYNTAX.search(described)):
            return self._date(words, kind, described)
        if examples:
            example: str = self._fresh(examples)
            return of_same_shape(example, rng) if is_identifier(example) else example
        if kind == "uuid":
            return str(uuid.UUID(int=rng.getrandbits(128), version=4))
        if kind == "email" or words[-1:] == ("email",) or words[-2:] == ("email", "address"):
            person = ".".join(rng.choice(hints.WORDS[part]) for part in ("first", "last"))
            return f"{person.lower()}{rng.randint(10, 99)}@example.com"
        if kind in ("uri", "url") or words[-1:] == ("url",):
            return f"https://example.com/{rng.choice(hints.LABELS).lower()}"
        if "phone" in words:
            return f"202-555-01{rng.randint(10, 99)}"
        is_id = words[-1:] in (("id",), ("number",), ("reference",))
        head = next((word for word in reversed(words) if word not in ("name", "code")), "")
        if known := hints.WORDS.get(head):
            if (
                not hints.HAS_SYNTAX.search(described)
                or known is hints.WORDS["currency"]
                or known is hints.WORDS["zip"]
            ):
                return str(self._fresh(known))
        elif (is_id or re.search(r"'s (\w+ )?(id|code)\b", described)) and "format" not in described.lower():
            return f"{(words[0] if words else 'id')[:3].upper()}-{rng.randint(10_000, 99_999)}"
        elif not kind and not hints.HAS_SYNTAX.search(described) and (head in hints.FREELY_NAMED or words == ("name",)):
            return str(self._fresh(hints.LABELS))
        raise Unsound(_CANNOT)

    def _date(self, words: tuple[str, ...], kind: Any, described: str) -> str:
        if {"dob", "birth", "birthday", "birthdate"}.intersection(words):
            return (date(1970, 1, 1) + timedelta(days=self._rng.randrange(10_000))).isoformat()
        if self._is_about_now:
            raise Unsound(_CANNOT)
        self._day += timedelta(days=self._rng.randint(1, 9))
        if kind == "date-time":
            return f"{self._day}T10:00:00Z"
        clock = re.search(r"([T ])(?:hh|%h|\d\d):(?:mm|%m|\d\d)(:)?", described, re.IGNORECASE)
        return f"{self._day}{clock[1]}10:00{':00' if clock[2] else ''}" if clock else self._day.isoformat()
