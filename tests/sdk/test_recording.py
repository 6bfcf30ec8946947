import asyncio
import inspect
import json
from dataclasses import dataclass
from datetime import date

import pytest
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import flywheel
from flywheel.core.attributes import SAMPLED_BY_SDK
from tests.sdk.agent import CONVERSATION, PROBABILITY, TOOLS, asks, turn


def test_a_model_call_becomes_a_standard_span(start, sink):
    sdk = start()
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
    messages = [{"role": "user", "content": [{"type": "text", "text": "Où?"}, image]}]
    completion = {
        "id": "reply-1",
        "choices": [{"message": asks(arguments='{"order_id": '), "finish_reason": "length"}],
        "usage": {"prompt_tokens": 12, "completion_tokens": 0},
    }
    with flywheel.model_call("small", messages, TOOLS) as call:
        call.record(completion)
    assert sdk.flush()

    (span,) = sink.spans
    assert span["name"] == "chat small"
    assert json.loads(span["gen_ai.input.messages"]) == [
        {"role": "user", "parts": [{"type": "text", "content": "Où?"}, {"type": "image_url"}]}
    ]
    part = {"type": "tool_call", "id": "call_1", "name": "look", "arguments": '{"order_id": '}
    assert json.loads(span["gen_ai.output.messages"]) == [
        {"role": "assistant", "parts": [part], "finish_reason": "length"}
    ]
    assert [tool["name"] for tool in json.loads(span["gen_ai.tool.definitions"])] == ["look", "refund", "ping"]
    assert (span["gen_ai.usage.input_tokens"], span["gen_ai.usage.output_tokens"]) == (12, 0)


def test_tools_find_their_call_ids_and_stay_in_the_calls_trace(start, sink):
    sdk = start()

    @flywheel.tool
    async def look(order_id):
        return {"id": order_id}

    async def agent():
        reply = asks(call_id="first")
        reply["tool_calls"] += asks(arguments='{"order_id": "B-2"}', call_id="second")["tool_calls"]
        with flywheel.model_call("small", [], TOOLS) as call:
            call.record(reply)
        return await asyncio.gather(look("B-2"), look(order_id="A-1"))

    assert inspect.iscoroutinefunction(look)
    assert asyncio.run(agent()) == [{"id": "B-2"}, {"id": "A-1"}]
    sdk.flush()
    results = {span["gen_ai.tool.call.id"]: span["gen_ai.tool.call.result"] for span in sink.spans[1:]}
    assert results == {"first": '{"id":"A-1"}', "second": '{"id":"B-2"}'}
    assert len({span.trace_id for span in sink.raw_spans}) == 1


def test_a_tools_exception_is_recorded_and_raised_unchanged(start, sink):
    sdk, error = start(), KeyError("no such order")

    class Shop:
        @flywheel.tool(name="look")
        def find(self, order_id):
            raise error

    with pytest.raises(KeyError) as raised:
        Shop().find("A-1")
    with pytest.raises(TypeError):
        Shop().find(colour="red")
    sdk.flush()
    assert raised.value is error
    assert sink.column("error.type") == ["KeyError", "TypeError"]
    assert sink.column("gen_ai.tool.call.arguments") == ['{"order_id":"A-1"}', '{"colour":"red"}']


def test_odd_values_never_raise_into_the_host(start, sink, caplog):
    @dataclass
    class Order:
        placed: date

    sdk, loop = start(), []
    loop.append(loop)
    echo = flywheel.tool(lambda value: value, name="echo")
    for value in (Order(date(2026, 1, 2)), "half a pair \ud83d", loop):
        assert echo(value) is value
    messages = iter([{"role": "user", "content": "a secret"}])
    with flywheel.model_call("small", messages, tools=5) as call:
        call.record(None)
    flywheel.feedback("bad")
    flywheel.feedback(-1)
    sdk.flush()
    assert len(list(messages)) == 1
    assert sink.column("gen_ai.tool.call.result") == ['{"placed":"2026-01-02"}', "half a pair ?", None, None]
    assert "secret" not in caplog.text


def test_other_exporters_see_nothing_of_flywheel_but_its_mark(start, sink, provider, tracer):
    sdk, other = start(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(other))
    scope = flywheel.context(conversation_id=7, user_id="u", consent=True, prompt_version="v2")
    with scope, tracer.start_as_current_span("request", attributes={"route": "/chat"}):
        turn()
        flywheel.feedback(1)
    sdk.flush()

    seen = other.get_finished_spans()
    assert len(seen) == 4
    assert dict(seen[-1].attributes) == {"route": "/chat", SAMPLED_BY_SDK: True}
    keys = {key for span in seen for key in (*span.attributes, *span.resource.attributes)}
    assert [key for key in keys if "flywheel" in key] == [SAMPLED_BY_SDK]
    assert len(sink.spans) == 5
    for span in sink.spans:
        assert (span[CONVERSATION], span["flywheel.user.id"], span["flywheel.prompt.version"]) == ("7", "u", "v2")
        assert (span["flywheel.consent"], span[PROBABILITY]) == (True, 1.0)
