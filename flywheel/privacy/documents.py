"""A text's leaves, each with the treatment that its key, its schema and the user's rules call for."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from fnmatch import fnmatchcase
from typing import Any

from flywheel.core.json_values import as_dict
from flywheel.core.messages import parse_tools
from flywheel.privacy import kinds
from flywheel.privacy.fields import BUSINESS, meaning_of_field, meaning_of_key
from flywheel.privacy.json_scanner import ITEM, Leaf, Path, scan
from flywheel.privacy.json_tables import name_values
from flywheel.privacy.locations import Location, Source
from flywheel.privacy.markup import split_by_markup
from flywheel.privacy.settings import FieldRule
from flywheel.privacy.split_values import coordinates, own_keys, split_dates


class Treatment(Enum):
    PROSE = auto()
    BUSINESS = auto()  # loses only what is unmistakably an identifier
    FIXED = auto()  # never changed: enums, the names in a schema, and what the user keeps
    SYNTAX = auto()  # never changed, and no value either


@dataclass(slots=True, eq=False)
class Field:
    leaf: Leaf
    location: Location
    treatment: Treatment
    kind: str | None = None  # the identifier that its key or schema implies
    schemas: Sequence[dict[str, Any]] = ()


_FORMATS = {"email": kinds.EMAIL, "idn-email": kinds.EMAIL, "password": kinds.SECRET, "phone": kinds.PHONE}
_DESCRIBED = re.compile(
    r"(?i)(?:the |a |an )?(?:[\w']+ ){0,2}?(date of birth|phone number|password|(?:first|last|full) name|api key)\b"
)
_ASKED = re.compile(
    r"(?i)\b(?:your|the(?= \w+ (?:number|of birth)| verification)) (date of birth|birthday|(?:phone|mobile) number"
    r"|password|(?:first |last |full )?name|zip|post(?:al)? ?code|ssn|social security|passport|pin|verification code"
    r"|(?:account|card|policy) number|user ?name|user id|address)\b|\bwho am I (?:speak|talk|chatt)ing"
)
_COIN = re.compile(r"[A-Za-z ]{1,12}|0x[0-9A-Fa-f]{40}")  # a "token" may be a word or a currency
_NUMERIC = re.compile(r"[\d .-]{7,}")
_NUMBERED_THING = re.compile(
    r"(?i)(?:order|invoice|tracking|item|product|ticket|booking|reservation|transaction|serial|part|version|sku)"
    r"(?:_?(?:id|number|no))?s?(?:\.\*)?$"
)
# A choice in an enum stays, unless it is one of these. Then it changes in the schema and in the calls alike.
_CONTACT = re.compile(
    r"[^\s@]@[\w-]+\.\w|\+\d[\d ().-]{7}|\b\d{3}\W{1,2}\d{3}-\d{4}\b|\b[A-Z]{2}\d\d ?\w{4}(?: ?\d){7}"
)
_PROSE_IN_TOOLS = {"description", "title", "default", "example", "examples"}
_LONGEST_BUSINESS_VALUE = 5  # words
_MOST_SCHEMAS = 50


class FieldReader:
    """Reads the texts of conversations that offer the same tools."""

    def __init__(self, tools_json: str, rules: Sequence[FieldRule]) -> None:
        self._schemas = {tool.name: tool.parameters for tool in parse_tools(json.loads(tools_json))}
        self._rules = rules

    def fields(self, text: str, location: Location) -> list[Field]:
        if location.source is Source.NAME:
            return [Field(Leaf(text, range(len(text) + 1)), location, Treatment.BUSINESS)]
        leaves, containers = scan(Leaf(text, range(len(text) + 1)))
        if location.source is Source.TOOLS:
            return [_field_of_tools(leaf, location) for leaf in leaves if len(leaf.text) > 1]
        name_values(containers)
        parts: list[Leaf] = []
        fields: dict[int, list[Field]] = {}  # by the id of a leaf
        for leaf in leaves:
            field = self._field(leaf, location) if len(leaf.text) > 1 or self._rules else None
            own = split_by_markup(leaf) if field and _may_hold_markup(field) else [leaf]
            parts += own
            if len(own) > 1:
                fields |= {id(part): [self._field(part, location)] for part in own if part.text}
            elif field:
                fields[id(leaf)] = [field]
        if len(parts) > 1:
            fields |= self._joined_fields(parts, location)
        return [field for part in parts for field in fields.get(id(part), ())]

    def _joined_fields(self, leaves: list[Leaf], location: Location) -> dict[int, list[Field]]:
        """By a leaf's id, the fields that take its place."""
        joined: dict[int, list[Field]] = {}
        for date, (day, month), is_birth in split_dates(leaves):
            if not (self._action(location, day.path) or self._action(location, month.path)):
                joined[id(day)] = [Field(date, location, Treatment.PROSE, kinds.BIRTH_DATE if is_birth else None)]
                joined[id(month)] = []
        for leaf, figures, is_home in coordinates(leaves):
            if not self._action(location, leaf.path):
                treatment, kind = (Treatment.PROSE, kinds.COORDINATE) if is_home else (Treatment.BUSINESS, None)
                joined[id(leaf)] = [Field(figure, location, treatment, kind) for figure in figures]
        return joined

    def _field(self, leaf: Leaf, location: Location) -> Field:
        root = self._schemas.get(location.tool) if location.source is Source.ARGUMENTS else None
        schemas = _schemas_at(root, leaf.path) if root else []
        if leaf.is_key:
            is_declared = bool(schemas) and any(leaf.text in as_dict(schema.get("properties")) for schema in schemas)
            if is_declared or not (leaf.text.isidentifier() and meaning_of_key(leaf.text)):
                return Field(leaf, location, Treatment.SYNTAX if is_declared else Treatment.PROSE)
            # A long label may hold a full name, as mia_li_email does.
            return Field(leaf, location, Treatment.BUSINESS if leaf.text.count("_") > 1 else Treatment.SYNTAX)
        action = self._action(location, leaf.path)
        if action == "keep":
            return Field(leaf, location, Treatment.FIXED)
        if schemas and any(_is_choice(leaf.text, schema) for schema in schemas):
            return _choice(leaf, location)
        meaning = meaning_of_field(leaf.keys, leaf.siblings)
        if schemas:
            meaning = _implied(schemas) or meaning or _described(schemas)
        if action == "scrub":
            return Field(leaf, location, Treatment.PROSE, kinds.CHOSEN_FIELD, schemas)
        if (
            meaning == BUSINESS
            and _NUMERIC.fullmatch(leaf.text)
            and _NUMBERED_THING.search(".".join(own_keys(leaf)[-2:]))
        ):
            return Field(leaf, location, Treatment.FIXED)  # however much it looks like a phone number or an IP address
        if meaning == BUSINESS:
            is_short = leaf.text.count(" ") < _LONGEST_BUSINESS_VALUE and len(leaf.text) < 200
            return Field(leaf, location, Treatment.BUSINESS if is_short else Treatment.PROSE, None, schemas)
        if meaning == kinds.SECRET and "".join(leaf.keys).lower().endswith("token") and _COIN.fullmatch(leaf.text):
            meaning = None
        if schemas and any(str(schema.get("default")) == leaf.text for schema in schemas):
            meaning = None  # a default such as "anyone" is nobody's identifier
        return Field(leaf, location, Treatment.PROSE, meaning or _asked(location.question), schemas)

    def _action(self, location: Location, path: Path) -> str | None:
        if not self._rules or location.source not in (Source.ARGUMENTS, Source.RESULT, Source.METADATA):
            return None
        for rule in self._rules:
            dotted = ".".join(path)
            if fnmatchcase(location.tool, rule.tool) and any(
                fnmatchcase(dotted, rule.path + end) for end in ("", ".*")
            ):
                return rule.action
        return None


def _may_hold_markup(field: Field) -> bool:
    is_free = field.treatment is Treatment.PROSE and not (field.kind or field.leaf.is_key)
    return is_free and not any("pattern" in schema for schema in field.schemas)


def _choice(leaf: Leaf, location: Location) -> Field:
    return Field(leaf, location, Treatment.BUSINESS if _CONTACT.search(leaf.text) else Treatment.FIXED)


def _field_of_tools(leaf: Leaf, location: Location) -> Field:
    keys = [key for key in leaf.path if key != ITEM]
    # After "properties" comes a parameter's name, which may itself be "description" or "enum".
    keywords = [key for at, key in enumerate(keys) if at == 0 or keys[at - 1] != "properties"]
    if not _PROSE_IN_TOOLS.isdisjoint(keywords):
        is_value = keywords[-1] not in ("description", "title") and len(keys) > 1 and not leaf.is_key
        is_business = leaf.is_number or (is_value and meaning_of_key(keys[-2]) == BUSINESS)
        return Field(leaf, location, Treatment.BUSINESS if is_business else Treatment.PROSE)
    if leaf.is_key:
        return Field(leaf, location, Treatment.FIXED if keys[-1:] == ["properties"] else Treatment.SYNTAX)
    if keywords[-1:] in (["enum"], ["const"]):
        return _choice(leaf, location)
    return Field(leaf, location, Treatment.FIXED if keywords[-1:] == ["name"] else Treatment.SYNTAX)


def _schemas_at(root: dict[str, Any], path: Path) -> list[dict[str, Any]]:
    """Every part of a schema that may apply at a path."""
    schemas = list(_alternatives([root], root))
    for key in path:
        children: list[Any] = []
        for schema in schemas:
            if key == ITEM:
                children += [schema.get("items"), schema.get("prefixItems")]
            else:
                children.append(as_dict(schema.get("properties")).get(key, schema.get("additionalProperties")))
        schemas = list(_alternatives(children, root))
    return schemas


def _alternatives(waiting: list[Any], root: dict[str, Any]) -> Iterator[dict[str, Any]]:
    seen: set[int] = set()
    while waiting and len(seen) < _MOST_SCHEMAS:
        schema = waiting.pop()
        if isinstance(schema, list):
            waiting += schema
        elif isinstance(schema, dict) and id(schema) not in seen:
            seen.add(id(schema))
            yield schema
            waiting += [schema.get(keyword) for keyword in ("anyOf", "oneOf", "allOf")]
            if isinstance(reference := schema.get("$ref"), str) and reference.startswith("#"):
                target = root
                for part in reference.split("/")[1:]:
                    target = as_dict(target.get(part))
                waiting.append(target)


def _is_choice(text: str, schema: dict[str, Any]) -> bool:
    choices = schema.get("enum", [schema["const"]] if "const" in schema else None)
    return isinstance(choices, list) and text.lower() in (str(choice).lower() for choice in choices)


def _implied(schemas: Sequence[dict[str, Any]]) -> str | None:
    return next((_FORMATS[name] for schema in schemas if (name := str(schema.get("format"))) in _FORMATS), None)


def _described(schemas: Sequence[dict[str, Any]]) -> str | None:
    found = (_DESCRIBED.match(str(schema.get("description"))) for schema in schemas)
    return next((meaning_of_key(match[1]) for match in found if match), None)


def _asked(question: str) -> str | None:
    """The one identifier that a question asks for."""
    if not question:
        return None
    asked = {match.lower() or "name" for match in _ASKED.findall(question)}
    return meaning_of_key("full name" if asked == {"name"} else asked.pop()) if len(asked) == 1 else None
