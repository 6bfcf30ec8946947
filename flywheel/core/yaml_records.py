"""Records from YAML, as JSON would have them: `no`, `2026-03-01`, `007`, `0xAB` and `12:30` stay text."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from flywheel.core.errors import FlywheelError
from flywheel.core.files import MAX_NESTING, Refuse, json_records, open_bytes, refusing_unreadable, stop_at_refusal
from flywheel.core.section import Model, validated
from flywheel.core.table_files import is_table, table_records

MAX_JSON_CHARACTERS = 256 * 2**20  # benchmarks come as one large array
MAX_YAML_BYTES = 16 * 2**20
MAX_VALUES = 5_000_000  # aliases of aliases let a small file stand for an enormous one

_WORDS = {"": None, "~": None, "null": None, "true": True, "false": False}
_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,400})(\.[0-9]+)?([eE][-+]?[0-9]{1,2})?")
_LOOSE_NUMBER = re.compile(r"[-+]?([0-9]{1,400}|[0-9]{0,30}\.[0-9]+)")
_BOOLEANS = dict.fromkeys(("true", "yes", "on"), True) | dict.fromkeys(("false", "no", "off"), False)
_COLUMNS = ("id", "name", "task_id", "input", "user_input", "query", "user_query", "prompt")
_UNQUOTED = "!unquoted"


class Unquoted(str):
    """A YAML scalar without quotes, whose type a schema may yet decide."""


def is_yaml(path: Path) -> bool:
    return path.name.lower().removesuffix(".gz").endswith((".yaml", ".yml"))


def records(path: Path, refuse: Refuse = stop_at_refusal) -> Iterator[tuple[str, Any]]:
    """Yield (place, value) from JSON, YAML or a table: each document, or each item of a document that is a list."""
    for place, record in unresolved_records(path, refuse):
        yield place, resolved(record) if is_yaml(path) else record


def unresolved_records(path: Path, refuse: Refuse = stop_at_refusal) -> Iterator[tuple[str, Any]]:
    """The same, with YAML's bare scalars left as `Unquoted`."""
    if is_table(path):
        yield from table_records(path, refuse, *_COLUMNS)
        return
    if not is_yaml(path):
        yield from json_records(path, refuse, MAX_JSON_CHARACTERS)
        return
    with refusing_unreadable(path, refuse):
        try:
            yield from _yaml_records(path)
        except FlywheelError as error:
            refuse(str(error))


def read_yaml(model: type[Model], path: Path) -> Model:
    """One mapping. Scalars stay text for pydantic to convert, so that a tool named `on` or a version 1.10 survives."""
    documents = [document for _, document in _yaml_records(path)]
    if len(documents) > 1:
        raise FlywheelError(f"{path}: holds a list or several documents. Write one mapping.")
    return validated(model, _without_blanks(documents[0]) if documents else {}, path)


def _without_blanks(value: Any) -> Any:
    """A key with nothing after it means the default."""
    if isinstance(value, dict):
        return {key: _without_blanks(item) for key, item in value.items() if item != ""}
    return value


def resolved(value: Any, schema: Any = None) -> Any:
    """Bare scalars take the type that a JSON Schema gives them. With none, they are typed as JSON would type them."""
    if isinstance(value, dict):
        return {key: resolved(item, _schema_of(key, schema)) for key, item in value.items()}
    if isinstance(value, list):
        return [resolved(item, _keyword(schema, "items")) for item in value]
    if not isinstance(value, Unquoted):
        return value
    plain = json.loads(value) if _NUMBER.fullmatch(value) else _WORDS.get(value.lower(), str(value))
    types = _types(schema)
    if plain is None or not types:
        return plain
    if "boolean" in types and value.lower() in _BOOLEANS and (type(plain) is bool or "string" not in types):
        return _BOOLEANS[value.lower()]
    if types.isdisjoint(("integer", "number")):
        return str(value) if "string" in types else plain
    if "string" not in types and _LOOSE_NUMBER.fullmatch(value):
        return float(value) if "." in value else int(value)
    return plain


def _choices(schema: Any) -> list[dict[str, Any]]:
    if not isinstance(schema, dict):
        return []
    others = schema.get("anyOf") or schema.get("oneOf")
    return [schema, *(choice for other in (others if isinstance(others, list) else ()) for choice in _choices(other))]


def _keyword(schema: Any, name: str) -> Any:
    return next((choice[name] for choice in _choices(schema) if isinstance(choice.get(name), dict)), {})


def _types(schema: Any) -> set[str]:
    written = [choice["type"] for choice in _choices(schema) if "type" in choice]
    return {str(name) for names in written for name in (names if isinstance(names, list) else [names])}


def _schema_of(key: str, schema: Any) -> Any:
    # A matcher stands in the place of a value.
    if key in ("$one_of", "$literal"):
        return {"items": schema} if key == "$one_of" else schema
    return _keyword(schema, "properties").get(key) or _keyword(schema, "additionalProperties")


class _Loader(yaml.BaseLoader):
    def resolve(self, kind: Any, value: Any, implicit: Any) -> str:
        return _UNQUOTED if kind is yaml.ScalarNode and implicit[0] else ""

    def fetch_flow_collection_start(self, token: Any) -> None:
        if self.flow_level > MAX_NESTING:  # the scanner is quadratic in it
            raise RecursionError
        super().fetch_flow_collection_start(token)


def _yaml_records(path: Path) -> Iterator[tuple[str, Any]]:
    with open_bytes(path) as file:
        data = file.read(MAX_YAML_BYTES + 1)
    if len(data) > MAX_YAML_BYTES:
        raise FlywheelError(
            f"{path}: over the limit of {MAX_YAML_BYTES:,} bytes for YAML. Split it, or use JSON lines."
        )
    values = 0
    try:
        for document in yaml.compose_all(data, _Loader):
            if (values := values + _size(document, {})) > MAX_VALUES:
                raise _fault(document, f"its aliases stand for more than {MAX_VALUES:,} values")
            for node in document.value if isinstance(document, yaml.SequenceNode) else [document]:
                if node.value != "":
                    yield f"{path}, line {node.start_mark.line + 1}", _value(node, 0)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise FlywheelError(f"{path}, line {line}: not valid YAML ({error.problem}). Mend that line.") from None
    except yaml.YAMLError:
        raise FlywheelError(f"{path}: not UTF-8 text, or it holds control characters. Save it as UTF-8.") from None
    except RecursionError:
        raise FlywheelError(f"{path}: nested deeper than the limit of {MAX_NESTING} levels. Flatten it.") from None


def _size(node: yaml.Node, known: dict[yaml.Node, int]) -> int:
    if isinstance(node, yaml.ScalarNode):
        return 1 + len(node.value) // 50
    if node not in known:
        children = node.value if isinstance(node, yaml.SequenceNode) else [part for pair in node.value for part in pair]
        known[node] = 1 + sum(_size(child, known) for child in children)
    return known[node]


def _value(node: yaml.Node, depth: int) -> Any:
    if depth > MAX_NESTING:
        raise RecursionError
    if isinstance(node, yaml.ScalarNode):
        return Unquoted(node.value) if node.tag == _UNQUOTED else node.value
    if isinstance(node, yaml.SequenceNode):
        return [_value(item, depth + 1) for item in node.value]
    own: dict[str, Any] = {}
    for key, item in node.value:
        if not isinstance(key, yaml.ScalarNode):
            raise _fault(key, "a key must be text, so put a value that starts with a bracket in quotes")
        if key.value in own:
            raise _fault(key, "this key is given twice")
        own[key.value] = _value(item, depth + 1)
    merged = own.pop("<<", [])
    for base in merged if isinstance(merged, list) else [merged]:
        if not isinstance(base, dict):
            raise _fault(node, "<< merges only mappings")
        own = base | own
    return own


def _fault(node: yaml.Node, problem: str) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark)
