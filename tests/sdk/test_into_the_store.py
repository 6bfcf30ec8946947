"""Real agents, through the SDK and `flywheel receive`, into the store."""

import asyncio
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from pydantic_ai import Agent, ModelRetry
from pydantic_ai.models.instrumented import InstrumentationSettings
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

import flywheel
from flywheel.intake.health import intake_status
from tests.builders import configured
from tests.fake_model import FakeModel
from tests.sdk.agent import LUCKY, UNLUCKY, asks, conversation_between

ROOT = Path(__file__).parents[2]


@pytest.fixture
def receiver(workspace, spawn, monkeypatch):
    monkeypatch.setenv("FLYWHEEL_TOKEN", "a token for this test")
    configured(workspace, "[intake]\ngrpc = false")
    process = spawn("receive", "--port", 0, stderr=subprocess.PIPE, text=True)
    return next(found[0] for line in process.stderr if (found := re.search(r"http://[\d.:]+", line)))


def stored_steps(cli):
    assert cli("ingest").code == 0
    return [json.loads(line) for line in cli("export", "steps").out.splitlines()]


def scripted_model(request):
    last = request["messages"][-1]
    message = {"role": "assistant", "content": "That is all I can do."}
    if last["role"] == "user":
        message = asks("refund", json.dumps({"order_id": last["content"].split()[-1]}))
    return {
        "id": f"reply-{os.urandom(4).hex()}",
        "object": "chat.completion",
        "created": 1,
        "model": "scripted",
        "choices": [{"index": 0, "message": message, "finish_reason": "stop"}],
        "usage": {"prompt_tokens": 30, "completion_tokens": 5, "total_tokens": 35},
    }


def refund(order_id: str) -> str:
    """Refund an order."""
    if order_id == "A-2":
        raise ModelRetry("the refund window is closed")
    return "refunded"


def test_pydantic_ai_with_its_own_instrumentation(receiver, provider, workspace, cli):
    sdk = flywheel.instrument(provider, endpoint=receiver, sample_rate=0.1)

    async def talk(url):
        agent = Agent(OpenAIChatModel("scripted", provider=OpenAIProvider(url, "no key")), tools=[refund])
        agent.instrument = InstrumentationSettings(tracer_provider=provider)
        for conversation, order in ((LUCKY, "A-1"), (UNLUCKY, "A-2"), (conversation_between(0.5, 0.6), "A-3")):
            await agent.run(f"I am Dana Whitfield, please refund {order}", conversation_id=conversation)
        with flywheel.context(conversation_id="private", consent=False):
            await agent.run("Please refund A-2")

    with FakeModel(scripted_model) as model:
        asyncio.run(talk(model.url))
    assert sdk.shutdown(60)

    steps = stored_steps(cli)
    calls = {json.loads(call["arguments"])["order_id"]: (call, step) for step in steps for call in step["calls"]}
    assert {order: (call["result"]["is_error"], step["weight"]) for order, (call, step) in calls.items()} == {
        "A-1": (False, 10),
        "A-2": (True, 1),
    }
    assert (len(steps), len({step["conversation_id"] for step in steps})) == (4, 2)
    assert all(step["tools"][0]["function"]["name"] == "refund" and not step["gaps"] for step in steps)
    assert "Whitfield" not in json.dumps(steps)
    assert intake_status(workspace)["sdk_refused"] == sdk.counts["refused"] == 4


def test_the_example(receiver, cli):
    environment = os.environ | {"FLYWHEEL_ENDPOINT": receiver}
    subprocess.run([sys.executable, ROOT / "examples" / "instrument_agent.py"], env=environment, check=True)

    asked, answered = sorted(stored_steps(cli), key=lambda step: step["index"])
    assert [(call["name"], call["result"]["is_error"]) for call in asked["calls"]] == [("get_order", True)]
    assert "no such order" in answered["text"]
    assert asked["conversation_id"] == answered["conversation_id"]
    assert (asked["weight"], asked["gaps"]) == (1, [])
