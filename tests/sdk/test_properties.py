import json

from hypothesis import given
from hypothesis import strategies as st
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans as stock_encode_spans
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.trace import SpanKind, StatusCode

from flywheel.core.messages import Tool
from flywheel.core.sampling import SamplingPolicy, position
from flywheel.core.schemas import violations
from flywheel.sdk.evidence import Evidence
from flywheel.sdk.items import Item
from flywheel.sdk.scope import NO_SCOPE
from flywheel.sdk.span_encoder import encode_spans
from flywheel.sdk.validity import is_valid_call

TRACER = TracerProvider(shutdown_on_exit=False).get_tracer("library", "1.0")
rates = st.floats(0.001, 1)
names = st.sampled_from("abc")


def trees(keys, leaves):
    return st.recursive(leaves, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner, max_size=3))


@given(st.text(), rates, st.dictionaries(names, rates), st.sets(names), st.booleans())
def test_a_whole_conversation_has_every_trace_kept(key, rate, tool_rates, tools, is_faulty):
    decision = SamplingPolicy(rate, tool_rates).decide(key, tools=tools, is_faulty=is_faulty)
    assert decision.keep == (position(key) < decision.probability)
    assert decision.keep or not (is_faulty or decision.conversation_probability)


def test_the_hash_never_changes_since_old_and_new_processes_must_agree():
    assert position("abc") == 0xBA7816BF8F01 / 2**48


scalars = st.none() | st.booleans() | st.integers(-2, 2) | st.sampled_from([0.5, 1.0, "", "x", "xyz"])
schemas = st.recursive(
    st.sampled_from(["string", "integer", "number", "boolean", ["null", "string"]]).map(lambda name: {"type": name})
    | st.sampled_from([{"enum": ["x", 2]}, {"minimum": 0, "maxLength": 1}, {"$ref": "#/$defs/text"}]),
    lambda inner: (
        st.fixed_dictionaries({"items": inner, "maxItems": st.just(2)})
        | st.fixed_dictionaries({"anyOf": st.lists(inner, min_size=1, max_size=2)})
        | st.fixed_dictionaries(
            {"properties": st.dictionaries(names, inner), "required": st.lists(names, unique=True)},
            optional={"additionalProperties": st.booleans()},
        )
    ),
    max_leaves=4,
)


@given(schemas, st.lists(trees(names, scalars), min_size=3, max_size=3))
def test_validity_agrees_with_the_servers_validator(schema, values):
    parameters = {"type": "object", "properties": {"a": schema}, "$defs": {"text": {"type": "string"}}}
    for value in values:
        is_valid = not violations(Tool.of(parameters=parameters), {"a": value})
        assert is_valid_call("tool", json.dumps({"a": value}), {"tool": parameters}) == is_valid


words = st.sampled_from(["role", "tool", "parts", "type", "tool_call", "function", "name", "content", "error"])
keys = st.sampled_from(
    ["gen_ai.input.messages", "gen_ai.output.messages", "gen_ai.tool.definitions", "flywheel.feedback"]
)
contents = trees(words, words | scalars)


@given(st.dictionaries(keys, contents | contents.map(json.dumps) | contents.map(lambda value: json.dumps(value)[:-1])))
def test_a_span_of_any_shape_does_not_hide_the_fault_in_the_next(attributes):
    span, failed = TRACER.start_span("chat"), {"gen_ai.operation.name": "execute_tool", "error.type": "Timeout"}
    assert Evidence.of([Item(span, attributes, NO_SCOPE, 1), Item(span, failed, NO_SCOPE, 2)]).is_faulty


values = st.text() | st.booleans() | st.integers(-(2**63), 2**63 - 1) | st.floats(allow_nan=False) | st.binary()


@given(st.text(), st.dictionaries(names, trees(names, values)), st.sampled_from(SpanKind))
def test_spans_are_encoded_as_the_stock_encoder_does(name, attributes, kind):
    with TRACER.start_as_current_span("parent") as parent:
        span = TRACER.start_span(name, kind=kind, attributes=attributes)
        span.add_event(name, attributes)
        span.set_status(StatusCode.ERROR, name)
        span.end()
    assert encode_spans([span, parent])[0] == stock_encode_spans([span, parent])
