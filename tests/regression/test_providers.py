"""Recorded histories and whole tasks, against servers that enforce each provider's rules."""

import socket
import threading
from contextlib import closing, suppress

import pytest
from openai.types.responses import Response as OpenAIResponse

from flywheel.core.messages import Message, to_json_list
from flywheel.models.llm import ModelSettings, open_connector
from flywheel.regression.models import REASONING, Call, ProviderError, Request
from tests.builders import GET_ORDER
from tests.fake_model import FakeModel, Response, completion

READ = Call("get_order", '{"order_id": "A-0"}', "recorded")
QUESTION = Message.of("user", "Where is order A-0?")
HISTORY = [QUESTION, Message.of("assistant", None, [READ]), Message.of_result("recorded", "shipped")]
PROVIDERS = ["openai", "openai_responses", "anthropic"]
KEY = "sk-a-secret/of-real-length"
UNION = {
    "properties": {"note": {"type": "string"}},
    "oneOf": [{"$ref": "#/$defs/Link"}, {"properties": {"kind": {"const": "text"}}, "required": ["kind"]}],
    "$defs": {"Link": {"properties": {"kind": {"const": "link"}, "url": {}}, "required": ["kind", "url"]}},
}
ATTACH = {"type": "function", "function": {"name": "attach", "parameters": UNION}}


def connector(server, provider="openai", model="m", **settings):
    return closing(open_connector(ModelSettings(model=model, provider=provider, base_url=server.url, **settings)))


def request(messages=HISTORY, tools=(GET_ORDER,)):
    return Request(to_json_list(messages), list(tools), {})


def ask(server, provider="openai", asked=None, **settings):
    with connector(server, provider, **settings) as model:
        return model.complete(asked or request())


def after(reply):
    """The next request of a whole task."""
    said = Message.of("assistant", reply.text, [Call(reply.calls[0].name, reply.calls[0].arguments, "turn_1")])
    return request([*HISTORY, said.with_fields(**{REASONING: reply.reasoning}), Message.of_result("turn_1", "late")])


def refusal(message, **fields):
    return {"error": {"message": message, "type": "invalid_request_error", **fields}}


@pytest.mark.parametrize("provider", PROVIDERS)
def test_a_redirect_takes_nothing_to_another_server(server, provider):
    with FakeModel() as other:
        server.answer = lambda body: Response({}, 307, {"Location": other.url})
        with pytest.raises(ProviderError, match="redirect to another server") as raised:
            ask(server, provider)
    assert (other.requests, raised.value.is_fatal) == ([], True)


def test_a_redirect_within_the_server_is_followed(server):
    server.answer = lambda body: (
        completion(text="Hi.") if server.requests[1:] else Response({}, 308, {"Location": "/b"})
    )
    assert (ask(server).text, server.headers[1]["path"]) == ("Hi.", "/b")


@pytest.mark.parametrize("provider", PROVIDERS)
@pytest.mark.parametrize("status", [200, 400])
def test_a_body_that_echoes_the_headers_is_kept_without_their_secrets(server, monkeypatch, provider, status):
    prefix = provider.partition("_")[0].upper()
    monkeypatch.setenv(f"{prefix}_API_KEY", KEY)
    monkeypatch.setenv(f"{prefix}_CUSTOM_HEADERS", "X-Gateway: Bearer gateway-secret")
    server.answer = lambda body: Response({"echo": server.headers[-1]}, status)
    with pytest.raises(ProviderError) as raised:
        ask(server, provider, api_key_env=f"{prefix}_API_KEY")
    assert ("secret" in raised.value.raw, raised.value.raw.count("[key]")) == (False, 2)


def test_a_good_reply_is_kept_without_the_key_but_with_a_placeholders_word(server, monkeypatch):
    server.answer = lambda body: completion(text="The cart is EMPTY.") | {"debug": KEY}
    monkeypatch.setenv("MY_KEY", KEY)
    assert ask(server, api_key_env="MY_KEY").raw["debug"] == "[key]"
    monkeypatch.setenv("MY_KEY", "EMPTY")
    assert ask(server, api_key_env="MY_KEY").text == "The cart is EMPTY."


@pytest.mark.parametrize("start", [b"HTTP/1.1 200 OK\r\nX-Slow: ", b"HTTP/1.1 200 OK\r\nContent-Length: 99999\r\n\r\n"])
def test_a_server_that_drips_headers_or_a_body_times_out_and_is_hung_up_on(start):
    hung_up = threading.Event()

    def drip():
        with listener.accept()[0] as connection, suppress(ConnectionError):
            connection.sendall(start)
            while not hung_up.wait(0.01):
                connection.sendall(b"x")
        hung_up.set()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=drip, daemon=True).start()
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        with closing(open_connector(ModelSettings(model="m", base_url=url, timeout_seconds=1))) as model:
            with pytest.raises(ProviderError, match="a timeout"):
                model.complete(request())
            assert hung_up.wait(30)


def lacks_signature(message):
    signature = message["tool_calls"][0].get("extra_content")
    return signature != {"google": {"thought_signature": "skip_thought_signature_validator"}}


@pytest.mark.parametrize(
    ("is_refused", "error"),
    [
        (lacks_signature, [{"error": {"code": 400, "message": "Function call is missing a thought_signature."}}]),
        (lambda message: not message.get("reasoning_content"), refusal("The `reasoning_content` must be passed back")),
    ],
)
def test_a_demand_for_reasoning_on_recorded_calls_is_learnt_once(server, is_refused, error):
    server.answer = lambda body: Response(error, 400) if is_refused(body["messages"][1]) else completion(text="Hi.")
    with connector(server) as model:
        assert [model.complete(request()).text for _ in range(2)] == ["Hi.", "Hi."]
    assert len(server.requests) == 3
    server.answer = lambda body: Response(error, 400)
    with pytest.raises(ProviderError, match="HTTP 400"):
        ask(server)
    assert len(server.requests) == 5


@pytest.mark.parametrize(("model", "recorded_id"), [("m", "call00001"), ("Kimi-K2", "functions.get_order:0")])
def test_a_model_gets_its_own_reasoning_and_call_ids_back(server, model, recorded_id):
    raw = completion((READ.name, READ.arguments))
    message = raw["choices"][0]["message"]
    message["reasoning"], message["tool_calls"][0]["id"] = "Look again.", "functions.get_order:7"
    server.answer = lambda body: raw
    ask(server, asked=after(ask(server, model=model)), model=model)
    _, recorded, first, own, second = server.requests[1]["messages"]
    assert recorded["tool_calls"][0]["id"] == first["tool_call_id"] == recorded_id
    assert (own, second["tool_call_id"]) == (message, "functions.get_order:7")


def test_anthropic_gets_a_plain_schema_and_a_history_that_ends_with_the_user(server):
    server.answer = lambda body: {"content": []}
    ask(server, "anthropic", request([QUESTION, Message.of("assistant", "One moment.")], [ATTACH]))
    [sent] = server.requests
    assert [turn["role"] for turn in sent["messages"]] == ["user", "assistant", "user"]
    assert sent["tools"][0]["input_schema"] == {
        "type": "object",
        "properties": {"kind": {"anyOf": [{"const": "link"}, {"const": "text"}]}, "url": {}, **UNION["properties"]},
        "required": ["kind"],
        "$defs": UNION["$defs"],
    }
    assert "oneOf" in sent["tools"][0]["description"]


def test_chat_completions_get_a_plain_schema_only_on_demand(server):
    error = Response(refusal("schema must not have 'oneOf'/'anyOf'/'allOf' at the top level."), 400)
    server.answer = lambda body: (
        error if "oneOf" in body["tools"][0]["function"]["parameters"] else completion(text="A")
    )
    assert (ask(server, asked=request(tools=[ATTACH])).text, server.requests[0]["tools"]) == ("A", [ATTACH])


def test_a_model_that_needs_the_responses_api_stops_the_run_with_the_fix(server):
    server.answer = lambda body: Response(refusal("Please use /v1/responses instead.", param="reasoning_effort"), 400)
    with pytest.raises(ProviderError, match=r'provider = "openai_responses".*reasoning_effort = "none"') as raised:
        ask(server)
    assert raised.value.is_fatal


def test_the_responses_api_is_asked_statelessly_and_gets_its_own_items_back(server):
    said = {"type": "output_text", "text": "Looking.", "annotations": []}
    output = [
        {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "sealed"},
        {"type": "message", "id": "msg_1", "role": "assistant", "status": "completed", "content": [said]},
        {"type": "function_call", "id": "fc_1", "call_id": "c", "name": "shop_find", "arguments": "{}"},
    ]
    raw = {"id": "r", "object": "response", "created_at": 0, "model": "m-1", "status": "completed", "output": output}
    OpenAIResponse.model_validate(raw | {"parallel_tool_calls": True, "tool_choice": "auto", "tools": []})
    server.answer = lambda body: raw | {"error": None, "usage": {"input_tokens": 9, "output_tokens": 4}}
    picture = Message.of("user", [{"type": "text", "text": "This"}, {"type": "image_url", "image_url": {"url": "u"}}])
    tools = [{"type": "function", "function": {"name": "shop.find"}}]
    reply = ask(server, "openai_responses", request([picture, *HISTORY[1:]], tools))
    assert (reply.text, reply.calls, reply.usage.output_tokens) == ("Looking.", (Call("shop.find", "{}"),), 4)
    ask(server, "openai_responses", after(reply))
    first, second = server.requests
    assert (server.headers[0]["path"], first["store"]) == ("/v1/responses", False)
    assert (first["tools"][0]["name"], first["tools"][0]["strict"]) == ("shop_find", False)
    assert [part["type"] for part in first["input"][0]["content"]] == ["input_text", "input_image"]
    assert first["input"][1:] == [
        {"type": "function_call", "call_id": "call00001", "name": READ.name, "arguments": READ.arguments},
        {"type": "function_call_output", "call_id": "call00001", "output": "shipped"},
    ]
    assert second["input"][3:6] == [*output[:2], output[2] | {"call_id": second["input"][6]["call_id"]}]


@pytest.mark.parametrize("raw", [{"status": "queued", "output": []}, {"status": "completed"}, {"output": [1]}])
def test_an_unfinished_or_unreadable_response_is_no_abstention(server, raw):
    server.answer = lambda body: raw
    with pytest.raises(ProviderError, match="HTTP 200 with"):
        ask(server, "openai_responses")


def test_the_responses_api_is_asked_at_openai_base_url(monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", "http://127.0.0.1:1/v1")
    assert ModelSettings(model="m", provider="openai_responses").server_url == "http://127.0.0.1:1/v1"
