"""Each value in a call's arguments, and where in the conversation or the schema it came from."""

import itertools
import json
import re
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from flywheel.core.dates import iso_date
from flywheel.core.json_values import Json, JsonPath, as_list, leaves
from flywheel.core.messages import Call, Tool
from flywheel.core.schemas import child_schema, format_path
from flywheel.core.text import STOP_WORDS, name_words, rounded, squeezed, stem, words
from flywheel.detectors.history import History, Source

MAX_VALUES = 200  # of one call
WORKED_OUT = 0.75  # the share of a value that follows from the conversation, and is not written in it
_MAX_CHARACTERS = 2000
_MAX_DEPTH = 10
# Percentages, cents, metric prefixes, and units of time.
_CONVERSIONS = (100, 1000, 1e6, 60, 3600, 24, 7, 12)
_DESCRIBED_DEFAULT = re.compile(r"default(?:s| value)?(?: is| to|:|=)? ?(?:set to )?['\"]?([\w.+/-]{1,40})", re.I)
_EXAMPLE = re.compile(r"(?<!\w)['\"`]([^'\"`]{1,60})['\"`](?!\w)")
_DATE_OR_TIME = re.compile(r"(\d\d?[-.]){1,2}\d{4}|\d{4}-\d\d|\d\d?(\.\d\d)?[ap]m", re.IGNORECASE)
_NUMERIC = re.compile(r"-?\d{1,4}(\.\d{1,12})?")


class Kind(StrEnum):
    FLAG = "flag"
    CHOICE = "choice"
    NUMBER = "number"
    DATE = "date"
    IDENTIFIER = "identifier"
    NAME = "name"
    PROSE = "prose"
    EMPTY = "empty"


@dataclass(frozen=True, slots=True)
class Value:
    tool: str
    path: str
    name: str  # the innermost parameter
    value: Any
    schema: dict[str, Any]
    is_required: bool
    kind: Kind
    from_user: float  # the share of it that the user wrote
    from_context: float  # the share that the user, the system prompt or a result holds

    @property
    def description(self) -> str:
        return description_of(self.schema)

    @property
    def is_default(self) -> bool:
        default = default_of(self.schema)
        return default is not None and _plain(default) == _plain(self.value)

    @property
    def is_described(self) -> bool:
        """Whether the parameter's own description holds it, as an example or in a table."""
        own = words(str(self.value)[:200].removesuffix(".0"))
        return bool(own) and f" {' '.join(own)} " in f" {' '.join(words(self.description))} "

    @property
    def is_sourceless(self) -> bool:
        return self.from_context < 0.5 and self.kind not in (Kind.FLAG, Kind.EMPTY) and not self.is_default


def description_of(schema: dict[str, Any]) -> str:
    return str(schema.get("description") or "")[:_MAX_CHARACTERS]


def default_of(schema: dict[str, Any]) -> Any:
    if "default" in schema:
        return schema["default"]
    described = _DESCRIBED_DEFAULT.search(description_of(schema))
    return described.group(1).rstrip(".") if described else None


def examples_of(schema: dict[str, Any]) -> list[str]:
    return _EXAMPLE.findall(description_of(schema))


def choices_of(schema: dict[str, Any]) -> list[Any]:
    return as_list(schema.get("enum") or child_schema(schema, 0).get("enum"))[:MAX_VALUES]


def share_in(text: str, *sources: Source) -> float:
    """The share of the text's words that occur in any source."""
    found = words(text[:_MAX_CHARACTERS])
    found = [word for word in found if word not in STOP_WORDS] or found
    return sum(any(stem(word) in source.stems for source in sources) for word in found) / len(found) if found else 1.0


def values_of(call: Call, tool: Tool | None, history: History) -> list[Value]:
    arguments, found = call.parsed_arguments(), []
    places = leaves(arguments, lambda place, _: len(place) == _MAX_DEPTH) if arguments else ()
    for place, leaf in itertools.islice(places, MAX_VALUES):
        value = None if isinstance(leaf, dict | list) else leaf
        schema, is_required = _schema_at(tool.parameters if tool else {}, place)
        name = next((part for part in reversed(place) if isinstance(part, str)), "")
        kind = _kind(name, value, schema)
        everything = history.user, history.system, history.results
        shares = _share(kind, name, value, history.user), _share(kind, name, value, *everything)
        found.append(Value(call.name, format_path(place), name, value, schema, is_required, kind, *shares))
    return found


def _schema_at(schema: Json, place: JsonPath) -> tuple[Json, bool]:
    """With whether each step on the way is required. An item takes its list's description unless it has its own."""
    is_required = True
    for key in place:
        if isinstance(key, int):
            schema = {"description": schema.get("description")} | child_schema(schema, key)
        else:
            is_required = is_required and key in as_list(schema.get("required"))
            schema = child_schema(schema, key)
    return schema, is_required


def _kind(name: str, value: Any, schema: dict[str, Any]) -> Kind:
    if value is None or value == "":
        return Kind.EMPTY
    if str(value).lower() in ("true", "false"):
        return Kind.FLAG
    if choices_of(schema):
        return Kind.CHOICE
    if not isinstance(value, str) or _NUMERIC.fullmatch(value):
        return Kind.NUMBER
    if iso_date(value):
        return Kind.DATE
    if len(value.split()) > 4 or len(value) > 200:
        return Kind.PROSE
    if _DATE_OR_TIME.fullmatch(value):
        return Kind.NAME
    is_code = re.fullmatch(r"#?[\w.@+-]+", value, re.ASCII) and re.search(r"[\d@]", value) and len(value) > 3
    is_named_so = name_words(name)[-1:] in (("id",), ("ids",)) and " " not in value
    return Kind.IDENTIFIER if is_code or is_named_so else Kind.NAME


def _share(kind: Kind, name: str, value: Any, *sources: Source) -> float:
    if kind is Kind.EMPTY:
        return 0.0
    if kind is Kind.FLAG:
        return share_in(" ".join(name_words(name)), *sources)
    if kind is Kind.NUMBER:
        number = rounded(float(value) if isinstance(value, str) else value)
        if any(number in source.numbers for source in sources):
            return 1.0
        readings = {rounded(reading) for factor in _CONVERSIONS for reading in (number * factor, number / factor)}
        return WORKED_OUT if not readings.isdisjoint(sources[0].numbers) else 0.0
    if day := iso_date(value):
        readings_of_day = {(day.year, day.month, day.day), (None, day.month, day.day)}
        return float(any(not readings_of_day.isdisjoint(source.days) for source in sources))
    if kind is Kind.IDENTIFIER:
        if any(squeezed(value) in source.identifiers for source in sources):
            return 1.0
        # Every part is there, but not as one token.
        return WORKED_OUT if share_in(value, *sources) == 1 else 0.0
    text = str(value)
    return share_in(" ".join(name_words(text)) or text if kind is Kind.CHOICE else text, *sources)


def _plain(value: Any) -> str:
    return (value if isinstance(value, str) else json.dumps(value)).lower().removesuffix(".0")
