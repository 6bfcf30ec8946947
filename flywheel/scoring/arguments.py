"""Comparing one call's arguments with the expected ones."""

import re
import unicodedata
from collections.abc import Callable
from typing import Any

from flywheel.core.json_values import Json, as_dict, as_list
from flywheel.core.messages import Tool
from flywheel.core.schemas import child_schema, violations
from flywheel.scoring.contract import Contract
from flywheel.scoring.expectation import ANY, LITERAL, MEANS, NEAR, ONE_OF, WITHIN, is_matcher, is_optional
from flywheel.scoring.free_text import Similarity, compare_read, compare_written, is_message_argument, is_named
from flywheel.scoring.score import ABSENT, UNJUDGED, Mismatch, Outcome, worst_outcome

Path = tuple[str | int, ...]

_NUMBERS = (int, float)
_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_BFCL_CHARACTERS = str.maketrans("'", '"', " ,./-_*^")
_NORMAL_FORMS: dict[str, Callable[[str], str] | None] = {
    "exact": None,
    "unicode": lambda text: unicodedata.normalize("NFC", text),
    "caseless": lambda text: " ".join(unicodedata.normalize("NFC", text).casefold().split()),
    "bfcl": lambda text: text.translate(_BFCL_CHARACTERS).lower(),
}


def same_json(one: Any, other: Any) -> bool:
    """Equality as JSON has it: 1 is 1.0, but not true."""
    if one != other:
        return False
    if type(one) is dict:
        return all(same_json(item, other[key]) for key, item in one.items())
    if type(one) is list:
        return all(map(same_json, one, other))
    return (type(one) is bool) == (type(other) is bool)


class ArgumentComparer:
    """Compares the arguments of reads, or with `writes` those of writes, whose rules are stricter."""

    def __init__(self, contract: Contract, similarity: Similarity, *, writes: bool) -> None:
        self._writes = writes
        # A write's "rationale" may be what the customer reads, so only a pattern with a tool's part ignores it.
        self._ignored = [pattern for pattern in contract.free_text.ignored if "." in pattern or not writes]
        self._prose = contract.free_text.by_meaning + contract.free_text.ignored
        self._contract = contract
        self._similarity = similarity
        self._normal_form = _NORMAL_FORMS[contract.strings]
        self._bfcl_rules = contract.bfcl_rules

    def compare(self, name: str, expected: dict[str, Any], actual: dict[str, Any], tool: Tool | None) -> list[Mismatch]:
        schema = tool.parameters if tool else {}
        found = self._objects(name, expected, actual, schema, ())
        if self._bfcl_rules:
            return found or _undeclared(name, actual, schema)
        if found and tool and not self._writes and self._contract.extra_optional_argument != "fail":
            self._excuse_harmless_extras(found, actual, tool)
        return found

    def _excuse_harmless_extras(self, found: list[Mismatch], actual: dict[str, Any], tool: Tool) -> None:
        schema = tool.parameters
        optional = as_dict(schema.get("properties")).keys() - set(map(str, as_list(schema.get("required"))))
        for mismatch in found:
            if mismatch.expected is ABSENT and len(mismatch.path) == 1 and mismatch.path[0] in optional:
                name = str(mismatch.path[0])
                broken = [v for v in violations(tool, actual) if re.split(r"[.\[]", v.path)[0] == name]
                if broken:
                    mismatch.error_class = broken[0].error_class
                elif mismatch.outcome == "fail":
                    mismatch.outcome = self._contract.extra_optional_argument

    def _objects(
        self, tool: str, expected: dict[str, Any], actual: dict[str, Any], schema: Json, path: Path
    ) -> list[Mismatch]:
        found: list[Mismatch] = []
        shared = 0
        for key, wanted in expected.items():
            value = actual.get(key, ABSENT)
            if value is ABSENT:
                if not is_optional(wanted) or (
                    self._bfcl_rules and not path and key in as_list(schema.get("required"))
                ):
                    found.append(self._omitted(tool, wanted, schema, (*path, key)))
                continue
            shared += 1
            # Most values are right, and are scalars. They need no look at the schema.
            kind = type(value)
            if kind is not dict and kind is not list:
                plain = options[0] if type(wanted) is dict and (options := wanted.get(ONE_OF)) else wanted
                if plain == value and type(plain) is kind:
                    continue
            found += self._values(tool, wanted, value, child_schema(schema, key), (*path, key))
        if shared < len(actual):
            found += [self._added(tool, actual[key], schema, (*path, key)) for key in actual if key not in expected]
        return found

    def _omitted(self, tool: str, wanted: Any, parent: Json, path: Path) -> Mismatch:
        default = self._default(parent, str(path[-1]))
        is_default = default is not ABSENT and _tolerated(self._values(tool, wanted, default, {}, path))
        return Mismatch("missing_arg", tool, path, wanted, ABSENT, "pass" if is_default else "fail")

    def _added(self, tool: str, value: Any, parent: Json, path: Path) -> Mismatch:
        is_default = same_json(self._default(parent, str(path[-1])), value)
        return Mismatch("unexpected_arg", tool, path, ABSENT, value, "pass" if is_default else "fail")

    def _default(self, parent: Json, key: str) -> Any:
        if not self._contract.defaults_are_equal or key in as_list(parent.get("required")):
            return ABSENT
        return child_schema(parent, key).get("default", ABSENT)

    def _values(self, tool: str, wanted: Any, value: Any, schema: Json, path: Path) -> list[Mismatch]:
        kind, wanted_kind = type(value), type(wanted)
        outcome: Outcome = "fail"
        if wanted_kind is dict:
            if is_matcher(wanted):
                return self._matcher(tool, wanted, value, schema, path)
            if kind is dict:
                return self._objects(tool, wanted, value, schema, path)
        elif wanted_kind is list:
            if kind is list and len(value) == len(wanted):
                items, found = child_schema(schema, 0), []
                for index, item in enumerate(value):
                    found += self._values(tool, wanted[index], item, items, (*path, index))
                return found
        elif wanted == value:
            if kind is wanted_kind or self._numbers_agree(wanted, value, schema, path):
                return []
            return [Mismatch("type_mismatch", tool, path, wanted, value)]
        elif kind is str and wanted_kind is str:
            outcome = self._texts(tool, wanted, value, schema, path)
        return [Mismatch(_class_of(wanted, value, schema, outcome), tool, path, wanted, value, outcome)]

    def _numbers_agree(self, wanted: Any, value: Any, schema: Json, path: Path) -> bool:
        if type(wanted) is bool or type(value) is bool:
            return False
        if not self._bfcl_rules:
            return True
        if type(value) is float:
            return schema.get("type") != "integer"
        return not (schema.get("type") == "number" and len(path) == 2 and type(path[1]) is int)

    def _texts(self, tool: str, wanted: str, value: str, schema: Json, path: Path) -> Outcome:
        if self._are_equal(wanted, value):
            return "pass"
        if not self._prose or schema.keys() & {"enum", "const", "format", "pattern"}:
            return "fail"
        argument = _argument_name(path)
        if is_named(self._ignored, tool, argument):
            return "pass"
        return self._by_meaning(wanted, value, path) if is_named(self._prose, tool, argument) else "fail"

    def _are_equal(self, wanted: str, value: str) -> bool:
        return self._normal_form is not None and self._normal_form(wanted) == self._normal_form(value)

    def _by_meaning(self, wanted: str, value: str, path: Path) -> Outcome:
        if self._writes or is_message_argument(_argument_name(path)):
            return compare_written(wanted, value)
        return compare_read(wanted, value, self._similarity, self._contract.free_text.min_similarity)

    def _matcher(self, tool: str, matcher: dict[str, Any], value: Any, schema: Json, path: Path) -> list[Mismatch]:
        if ONE_OF in matcher:
            return self._one_of(tool, matcher, value, schema, path)
        example: Any = matcher.get(NEAR, matcher.get(MEANS, matcher.get(LITERAL)))
        if ANY in matcher or same_json(example, value):
            return []
        outcome: Outcome = "fail"
        if NEAR in matcher:
            # The slack keeps 0.1 + 0.2 within 0.2 of 0.1.
            reach = matcher[WITHIN] * (1 + 1e-9)
            if type(value) in _NUMBERS and example - reach <= value <= example + reach:
                outcome = "pass"
        elif MEANS in matcher and type(value) is str:
            outcome = "pass" if self._are_equal(example, value) else self._by_meaning(example, value, path)
        return [Mismatch(_class_of(example, value, schema, outcome), tool, path, matcher, value, outcome)]

    def _one_of(self, tool: str, matcher: dict[str, Any], value: Any, schema: Json, path: Path) -> list[Mismatch]:
        options = matcher[ONE_OF]
        if type(value) is str and value in options:
            return []
        if self._bfcl_rules and value in ("", []) and is_optional(matcher):
            return []
        closest = None
        for option in options:
            found = self._values(tool, option, value, schema, path)
            if _tolerated(found):
                return found
            if closest is None or _distance(found) < _distance(closest):
                closest = found
        if closest is None:
            return [Mismatch("unexpected_arg", tool, path, ABSENT, value)]
        if len(options) > 1 and closest[0].path == path:
            closest[0].expected = matcher
        return closest


def _argument_name(path: Path) -> str:
    return next((part for part in reversed(path) if isinstance(part, str)), "")


def _tolerated(found: list[Mismatch]) -> bool:
    for mismatch in found:  # noqa: SIM110 (a generator costs more than the comparison)
        if mismatch.outcome != "pass":
            return False
    return True


def _distance(found: list[Mismatch]) -> tuple[bool, int]:
    return worst_outcome(found) == "fail", len(found)


def _undeclared(tool: str, actual: dict[str, Any], schema: Json) -> list[Mismatch]:
    declared = schema.get("properties")
    if type(declared) is not dict or actual.keys() <= declared.keys():
        return []
    return [Mismatch("unexpected_arg", tool, (key,), ABSENT, actual[key]) for key in actual if key not in declared]


def _class_of(wanted: Any, value: Any, schema: Json, outcome: Outcome) -> str:
    if outcome == UNJUDGED:
        return UNJUDGED
    kind, wanted_kind = type(value), type(wanted)
    if kind is not wanted_kind and wanted is not None and not (kind in _NUMBERS and wanted_kind in _NUMBERS):
        return "type_mismatch"
    if type(choices := schema.get("enum")) is list and value not in choices:
        return "hallucinated_enum"
    return "date_error" if wanted_kind is str and _DATE.match(wanted) else "wrong_value"
