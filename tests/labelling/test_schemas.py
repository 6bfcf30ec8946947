import socket

import pytest

from flywheel.core.messages import Tool
from flywheel.core.schemas import violations
from tests.builders import REFUND_ORDER, tool


def classes(schema, value):
    offered = Tool.from_json(tool("t", x=schema))
    return [(found.error_class, found.path) for found in violations(offered, {"x": value})]


def test_each_violation_has_a_class_and_a_path():
    found = violations(Tool.from_json(REFUND_ORDER), {"amount": "5", "reason": "broken", "rush": True})
    assert {(item.error_class, item.path) for item in found} == {
        ("missing_arg", "order_id"),
        ("type_mismatch", "amount"),
        ("hallucinated_enum", "reason"),
        ("unexpected_arg", "rush"),
    }
    assert classes({"items": {"required": ["id"]}}, [{"id": 1}, {}]) == [("missing_arg", "x[1].id")]


@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        ({"type": "string", "nullable": True}, None, 5),
        ({"type": "string", "required": True}, "a", 5),
        ({"minimum": 5, "exclusiveMinimum": True}, 6, 5),
        ({"items": [{"type": "string"}, {"type": "number"}]}, ["a", 1], [1, 1]),
        ({"pattern": r"^A-\d+$"}, "A-1", "B-1"),
        ({"uniqueItems": True}, [{"a": 1}, {"a": 2}], [{"a": 1}, {"a": 1}]),
        ({"$defs": {"n": {"type": "number"}}, "$ref": "#/properties/x/$defs/n"}, 1, "1"),
    ],
)
def test_the_dialects_that_generators_write(schema, good, bad):
    assert not classes(schema, good)
    assert classes(schema, bad)


DOUBLING = {f"d{n}": {"allOf": [{"$ref": f"#/properties/x/$defs/d{n + 1}"}] * 2} for n in range(60)}


@pytest.mark.parametrize(
    ("schema", "value"),
    [
        ({"type": "no such type"}, 1),
        ({"pattern": "("}, "a"),
        ({"pattern": "^(a|a)+$"}, "a" * 60 + "!"),
        ({"pattern": "((a{9999}){9999}){9999}"}, "a"),
        ({"$schema": "http://json-schema.org/draft-07/schema#", "pattern": "^(a|a)+$"}, "a" * 60 + "!"),
        ({"patternProperties": {"^(a|a)+$": {}}, "additionalProperties": False}, {"a" * 60 + "!": 1}),
        ({"$ref": "#/properties/x"}, 1),
        ({"$defs": DOUBLING | {"d60": {"type": "string"}}, "$ref": "#/properties/x/$defs/d0"}, 1),
    ],
)
def test_a_broken_or_endless_schema_accuses_nobody(schema, value):
    assert classes(schema, value) == []


def test_a_reference_is_never_fetched():
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        assert classes({"$ref": f"http://127.0.0.1:{server.getsockname()[1]}/schema"}, 1) == []
        with pytest.raises(BlockingIOError):
            server.accept()


BOX = {"type": "object", "properties": {"kind": {"const": "box"}, "kg": {"type": "number"}}, "required": ["kg"]}
BAG = {"type": "object", "properties": {"kind": {"const": "bag"}}}


@pytest.mark.parametrize(
    ("schema", "value", "classes"),
    [
        ({"multipleOf": 0.01}, 19.99, []),
        ({"multipleOf": 0.01}, 19.995, ["wrong_value"]),
        ({"type": "INTEGER", "enum": ["101", "102"]}, 101, []),
        ({"type": "ARRAY", "min_items": "2", "enum": None}, [1], ["wrong_value"]),
        ({"type": "float"}, "3", ["type_mismatch"]),
        ({"type": "any", "maximum": 1}, 3, ["wrong_value"]),
        ({"type": ["string", "null"], "enum": ["a"]}, None, []),
        ({"type": "string", "x-nullable": True}, None, []),
        ({"ref": "#/defs/Box"}, {}, ["missing_arg"]),
        ({"properties": {"ref": {"type": "string"}, "type": {"type": "string"}}}, {"ref": 1}, ["type_mismatch"]),
        ({"any_of": [{"type": "INTEGER"}, {"type": "NULL"}]}, "three", ["type_mismatch"]),
        ({"anyOf": [{"type": "null"}, {"type": "string", "enum": ["a"]}]}, "b", ["hallucinated_enum"]),
        ({"anyOf": [{"const": "a"}, {"const": "b"}]}, "c", ["hallucinated_enum"]),
        ({"anyOf": [BOX, {"type": "null"}]}, '{"kg": 3}', ["type_mismatch"]),
        ({"oneOf": [BAG, BOX]}, {"kind": "box"}, ["missing_arg"]),
    ],
)
def test_each_dialect_of_schema_gives_the_right_class(schema, value, classes):
    tool = Tool.of(name="ship", parameters={"properties": {"a": schema}, "defs": {"Box": BOX}})
    assert [violation.error_class for violation in violations(tool, {"a": value})] == classes
