"""One conversation, as real instrumentation libraries recorded it."""

import json
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flywheel.core.identity import identity_of
from flywheel.core.messages import to_json_list
from flywheel.records import Gap
from flywheel.spans.assemble import assemble
from tests.dialects.spans import PRODUCERS, recording, steps_of

CALLS = [
    [("get_order", {"order_id": "A-1042"}), ("get_order", {"order_id": "A-977"})],
    [("refund_order", {"order_id": "A-977", "amount": 59.9, "reason": "late"})],
    [],
]
LACKING = {
    "google-adk": {Gap.HISTORY, Gap.TOOLS, Gap.OUTPUT, Gap.ARGUMENTS, Gap.RESULTS},
    "otel-openai-v2-nocontent": {Gap.HISTORY, Gap.TOOLS, Gap.OUTPUT, Gap.ARGUMENTS, Gap.RESULTS},
    "openllmetry-legacy-openai-long": {Gap.HISTORY, Gap.TOOLS, Gap.OUTPUT},
    "otel-genai-openai-truncated": {Gap.HISTORY, Gap.TOOLS, Gap.RESULTS},
    "openinference-oldsdk-long": {Gap.HISTORY, Gap.TOOLS},
    "google-adk-logs": {Gap.TOOLS},
    "otel-openai-v2-latest": {Gap.TOOLS},
    "otel-openai-v2-logs": {Gap.TOOLS},
}


def recorded_steps(producer):
    spans, logs = recording(producer)
    return steps_of(*spans, logs=logs)


def calls_in(steps):
    return [[(call.name, call.parsed_arguments()) for call in step.calls] for step in steps]


@pytest.mark.parametrize("producer", PRODUCERS)
def test_every_producer_gives_the_same_three_steps(producer):
    steps, lacking = recorded_steps(producer), LACKING.get(producer, set())
    assert [step.index for step in steps] == [0, 1, 2]
    assert {gap for step in steps for gap in step.gaps} == lacking
    assert all(bool(step.gaps) == bool(lacking) for step in steps)
    assert all(step.model and step.producer and step.started_at and step.duration_ms for step in steps)
    if Gap.OUTPUT not in lacking:
        assert calls_in(steps) == CALLS
        assert steps[2].text.startswith("Order A-1042 is in transit")
        assert [(step.usage.input_tokens, step.usage.output_tokens) for step in steps] == [
            (120, 40),
            (230, 30),
            (290, 35),
        ]
    if not lacking & {Gap.OUTPUT, Gap.RESULTS}:
        assert [call.result.is_error for step in steps for call in step.calls] == [False, False, True]
        assert [json.loads(call.result.content)["status"] for call in steps[0].calls] == ["in_transit", "delivered"]
    if Gap.TOOLS not in lacking:
        assert all(step.tools is steps[0].tools for step in steps)
        schemas = {tool.name: tool.parameters for tool in steps[0].tools}
        assert schemas.keys() == {"get_order", "refund_order"}
        assert schemas["refund_order"]["properties"]["reason"]["enum"] == ["damaged", "late", "other"]
    if Gap.HISTORY not in lacking:
        messages = to_json_list(steps[2].messages)
        assert messages[0]["role"] == "system"
        assert messages[0]["content"].startswith("You are the support agent")
        assert [message["role"] for message in messages[-6:]] == [
            "user",
            "assistant",
            "tool",
            "tool",
            "assistant",
            "tool",
        ]
        assert messages[-1]["tool_call_id"] == messages[-2]["tool_calls"][0]["id"]
        assert not any("is_error" in message for message in messages)
        assert all(earlier is later for earlier, later in zip(steps[1].messages, steps[2].messages, strict=False))


@pytest.mark.parametrize("producer", PRODUCERS)
def test_order_and_repeats_change_nothing(producer):
    spans, logs = recording(producer)
    resent_spans, resent_logs = recording(producer)
    mixed = random.Random(1).sample(spans + resent_spans, 2 * len(spans))
    assert assemble(mixed, logs[::-1] + resent_logs) == assemble(spans, logs)


@pytest.mark.parametrize("producer", PRODUCERS)
def test_late_spans_keep_the_ids_of_earlier_steps(producer):
    spans, logs = recording(producer)
    spans.sort(key=lambda span: span.end_ns)
    final = {step.id for step in steps_of(*spans, logs=logs)}
    for count in range(len(spans)):
        assert {step.id for steps in assemble(spans[:count]) for step in steps} <= final


@pytest.mark.parametrize("producer", ["openinference-google-adk", "openinference-langgraph", "openllmetry-langgraph"])
def test_tool_spans_alone_give_the_results_without_their_wrappers(producer):
    spans, _ = recording(producer)
    second_call = (steps_of(*spans)[1].started_at.timestamp() - 1e-5) * 1e9
    (step,) = steps_of(*(span for span in spans if span.start_ns < second_call))
    assert [json.loads(call.result.content)["status"] for call in step.calls] == ["in_transit", "delivered"]


def test_copies_in_separate_traces_get_the_same_ids_when_assembled_apart():
    spans, _ = recording("openinference-langgraph-double")
    outer = [span for span in spans if span.scope.endswith("langchain")]
    inner = [span for span in spans if span.scope.endswith("openai")]
    ids = [step.id for step in steps_of(*spans)]
    assert [step.id for step in steps_of(*outer)] == ids
    assert [step.id for steps in assemble(inner) for step in steps] == ids


def test_a_failed_tool_keeps_its_error_and_stack_trace():
    (error,) = recorded_steps("strands")[1].metadata["tool_errors"]
    assert (error["call"], error["type"], error["message"]) == (0, "RuntimeError", "refund window closed")
    assert "in refund_order" in error["stacktrace"]


def test_calls_are_known_from_tool_spans_when_no_content_was_recorded():
    steps = recorded_steps("google-adk")
    assert [[call.name for call in step.calls] for step in steps] == [["get_order"] * 2, ["refund_order"], []]
    assert steps[1].calls[0].result.is_error


@pytest.mark.parametrize("producer", ["google-adk", "openinference-langgraph", "strands", "vercel-ai-6", "pydantic-ai"])
def test_the_conversation_id_is_read_whatever_the_dialect(producer):
    assert (
        identity_of(max(recording(producer)[0], key=lambda span: span.end_ns - span.start_ns)).conversation_id
        == "conv-7f3a"
    )
    assert {step.conversation_id for step in recorded_steps(producer)} == {"conv-7f3a"}


@pytest.mark.parametrize("producer", [name for name in PRODUCERS if "long" not in name])
@pytest.mark.parametrize("limit", [50, 128, 500])
def test_a_length_limit_never_makes_a_call_look_wrong(producer, limit):
    spans, logs = recording(producer)
    for owner in [*spans, *(event for span in spans for event in span.events)]:
        owner.attributes = {key: cut(value, limit) for key, value in owner.attributes.items()}
    assert_no_false_claims(steps_of(*spans, logs=logs))


def cut(value, limit):
    if isinstance(value, list):
        return [cut(item, limit) for item in value]
    return value[:limit] if isinstance(value, str) else value


@pytest.mark.parametrize("producer", ["openinference-openai", "openinference-langgraph", "openllmetry-legacy-openai"])
@pytest.mark.parametrize("drops_newest", [True, False])
def test_dropped_attributes_never_make_a_call_look_wrong(producer, drops_newest):
    for dropped in range(1, 22):
        spans, _ = recording(producer)
        for span in spans:
            keys = [key for key in span.attributes if key != "openinference.span.kind"]
            if len(keys) > 22:
                span.dropped_attributes = dropped
                for key in keys[-dropped:] if drops_newest else keys[:dropped]:
                    del span.attributes[key]
        assert_no_false_claims(
            sorted((step for steps in assemble(spans) for step in steps), key=lambda step: step.started_at)
        )


def assert_no_false_claims(steps):
    """Whatever a step does not list as a gap is right."""
    assert len(steps) == 3
    for step, calls, expected, length in zip(steps, calls_in(steps), CALLS, [2, 5, 7], strict=True):
        if Gap.OUTPUT not in step.gaps:
            assert [name for name, _ in calls] == [name for name, _ in expected]
            assert Gap.ARGUMENTS in step.gaps or calls == expected
        assert all(arguments is not None for _, arguments in calls)
        if Gap.TOOLS not in step.gaps:
            assert len(step.tools) == 2
            assert "damaged" in json.dumps(to_json_list(step.tools))
        if Gap.HISTORY not in step.gaps:
            assert len(step.messages) == length
            assert "before you refund it." in json.dumps(step.messages[0].json)
            assert "A-977 please." in json.dumps(step.messages[1].json)


KEYS = st.sampled_from(["role", "type", "parts", "content", "tool_calls", "function", "name", "id", "text", "messages"])
WORDS = st.sampled_from(["", "tool", "assistant", "text", "tool_call", "tool_call_response", "\ud83d", "[{", "chat"])
JUNK = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | WORDS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=4),
    max_leaves=8,
)


def spoil(value, junk, chooser):
    """The value with one part, at any depth, replaced."""
    if isinstance(value, str) and value[:1] in ("[", "{") and chooser.random() < 0.9:
        try:
            return json.dumps(spoil(json.loads(value), junk, chooser))
        except ValueError:
            return junk
    if not isinstance(value, dict | list) or not value or chooser.random() < 0.1:
        return junk
    key = chooser.choice(list(value) if isinstance(value, dict) else range(len(value)))
    value[key] = spoil(value[key], junk, chooser)
    return value


@settings(max_examples=150)
@given(st.sampled_from(PRODUCERS), JUNK, st.integers())
def test_values_of_the_wrong_shape_give_well_formed_steps(producer, junk, seed):
    spans, logs = recording(producer)
    chooser = random.Random(seed)
    for owner in [*spans, *logs, *(event for span in spans for event in span.events)]:
        for key in chooser.sample(list(owner.attributes), len(owner.attributes) // 5):
            owner.attributes[key] = spoil(owner.attributes[key], json.loads(json.dumps(junk)), chooser)
    for log in logs:
        log.body = spoil(log.body, json.loads(json.dumps(junk)), chooser)
    for steps in assemble(spans, logs):
        for step in steps:
            assert all(isinstance(call.name + call.arguments + call.id, str) for call in step.calls)
            assert all(isinstance(call.result.content, str) for call in step.calls if call.result)
            assert all(isinstance(tool.definition["name"], str) for tool in step.tools or ())
            assert all(isinstance(message.content, str | list | None) for message in step.messages)
            assert isinstance(step.text, str | None)
