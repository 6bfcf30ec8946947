"""Writes a fictional shop's traces and datasets with the other tools' own code. It runs in their environment.

No server is asked. Langfuse's and LangSmith's servers are stood in for by copying what their SDKs send into the
types that their APIs return.
"""

import json
import sys
import uuid
from datetime import UTC, datetime
from pathlib import Path
from unittest.mock import MagicMock

import httpx
import openai
import pandas
from deepeval.dataset import EvaluationDataset, Golden
from deepeval.test_case import ToolCall
from langchain.agents import create_agent
from langchain_core.tracers.langchain import LangChainTracer
from langchain_openai import ChatOpenAI
from langfuse import Langfuse, propagate_attributes
from langfuse.api import ObservationV2, ScoreSubjectV3_Observation, ScoreSubjectV3_Trace, ScoreV3_Boolean
from langfuse.langchain import CallbackHandler
from langsmith import schemas, traceable, tracing_context
from langsmith.wrappers import wrap_openai
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from ragas import EvaluationDataset as RagasDataset
from ragas import MultiTurnSample
from ragas import messages as ragas

SYSTEM, QUESTION = "You are a shop's agent.", "Where is order 4417? Write to mira.holt@example.com."
SCHEMA = {"properties": {"order_id": {"type": "string"}}, "required": ["order_id"], "type": "object"}
TOOL = {"type": "function", "function": {"name": "get_order", "description": "Find an order.", "parameters": SCHEMA}}
CALL = {"id": "call_1", "type": "function", "function": {"name": "get_order", "arguments": '{"order_id": "4417"}'}}


def get_order(order_id: str) -> str:
    """Find an order."""
    return '{"status": "shipped"}'


def answer(request):
    is_answered = json.loads(request.content)["messages"][-1]["role"] == "tool"
    message = {"content": "It has shipped."} if is_answered else {"content": None, "tool_calls": [CALL]}
    reason = "stop" if is_answered else "tool_calls"
    choice = {"index": 0, "message": {"role": "assistant", **message}, "finish_reason": reason}
    usage = {"prompt_tokens": 30, "completion_tokens": 7, "total_tokens": 37}
    completion = {"id": f"chatcmpl-{uuid.uuid4().hex}", "object": "chat.completion", "created": 1, "model": "shop-1"}
    return httpx.Response(200, json=completion | {"choices": [choice], "usage": usage})


def connection():
    client = httpx.Client(transport=httpx.MockTransport(answer))
    return {"api_key": "none", "base_url": "http://127.0.0.1/v1", "http_client": client}


def plain_turn(client, tool):
    messages = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": QUESTION}]
    client.chat.completions.create(model="shop-1", messages=messages, tools=[TOOL])
    result = {"role": "tool", "tool_call_id": "call_1", "content": tool(order_id="4417")}
    messages = [*messages, {"role": "assistant", "content": None, "tool_calls": [CALL]}, result]
    client.chat.completions.create(model="shop-1", messages=messages, tools=[TOOL])


def langchain_turn(config):
    agent = create_agent(ChatOpenAI(model="shop-1", **connection()), [get_order], system_prompt=SYSTEM)
    agent.invoke({"messages": [{"role": "user", "content": QUESTION}]}, config)


def write_langsmith(folder):
    from langsmith._internal._serde import dumps_json

    sent, client = {}, MagicMock()

    def note(run_id=None, **fields):
        fields = {key: value for key, value in fields.items() if value is not None and key != "attachments"}
        fields = json.loads(dumps_json({key: fields[key] for key in fields.keys() & schemas.Run.model_fields.keys()}))
        sent.setdefault(str(run_id or fields["id"]), {}).update(fields)

    client.create_run.side_effect = client.update_run.side_effect = note
    with tracing_context(enabled=True, client=client, metadata={"thread_id": "chat-plain", "user_id": "u-81"}):
        model, tool = wrap_openai(openai.OpenAI(**connection())), traceable(run_type="tool")(get_order)
        traceable(name="turn")(lambda: plain_turn(model, tool))()
    metadata = {"thread_id": "chat-chain", "user_id": "u-81"}
    langchain_turn({"callbacks": [LangChainTracer(client=client)], "metadata": metadata})
    project, feedback = uuid.uuid4(), []
    runs = [schemas.Run(**fields | {"session_id": project, "serialized": None}) for fields in sent.values()]
    for run in runs:
        run.extra.pop("runtime", None)  # it describes the machine
    first_call = next(run for run in runs if run.run_type == "llm")
    for run, key, score in ((runs[0], "user_feedback", 0), (first_call, "correct", 0)):
        times = {"created_at": run.end_time, "modified_at": run.end_time}
        about = {"run_id": run.id, "trace_id": run.trace_id, "feedback_source": {"type": "app"}}
        feedback.append(schemas.Feedback(id=uuid.uuid4(), key=key, score=score, **times, **about))
    lines(folder / "langsmith_runs.jsonl", [run.model_dump_json() for run in runs])
    lines(folder / "langsmith_feedback.jsonl", [item.model_dump_json() for item in feedback])
    frame = pandas.DataFrame([run.model_dump(mode="json") for run in runs])
    frame.to_csv(folder / "langsmith_runs.csv", index=False)


def write_langfuse(folder):
    from langfuse import observe
    from langfuse.openai import OpenAI

    spans = InMemorySpanExporter()
    keys = {"public_key": "pk-none", "secret_key": "none", "base_url": "http://127.0.0.1"}
    langfuse = Langfuse(**keys, span_exporter=spans, httpx_client=connection()["http_client"])
    with propagate_attributes(session_id="chat-plain", user_id="u-81"):
        observe(name="turn")(lambda: plain_turn(OpenAI(**connection()), observe(as_type="tool")(get_order)))()
    with propagate_attributes(session_id="chat-chain", user_id="u-81"):
        langchain_turn({"callbacks": [CallbackHandler()]})
    langfuse.flush()
    observations = sorted(map(observation_of, spans.get_finished_spans()), key=lambda item: item.start_time)
    first = next(item for item in observations if item.type == "GENERATION")
    subjects = {
        "user-feedback": ("API", ScoreSubjectV3_Trace(id=first.trace_id)),
        "correct": ("ANNOTATION", ScoreSubjectV3_Observation(id=first.id, trace_id=first.trace_id)),
    }
    shared = dict.fromkeys(("timestamp", "created_at", "updated_at"), first.end_time) | {"environment": "default"}
    scores = [
        ScoreV3_Boolean(id=name, project_id="shop", name=name, value=False, source=source, subject=subject, **shared)
        for name, (source, subject) in subjects.items()
    ]
    for name, items in (("observations", observations), ("scores", scores)):
        page = {"data": [json.loads(item.json()) for item in items], "meta": {}}
        (folder / f"langfuse_{name}.json").write_text(json.dumps(page) + "\n")


def observation_of(span):
    own = {key.removeprefix("langfuse.observation."): value for key, value in span.attributes.items()}
    usage = json.loads(own.get("usage_details", "{}"))
    names = {"prompt_tokens": "input", "completion_tokens": "output", "input": "input", "output": "output"}
    return ObservationV2(
        id=f"{span.context.span_id:016x}",
        trace_id=f"{span.context.trace_id:032x}",
        parent_observation_id=span.parent and f"{span.parent.span_id:016x}",
        project_id="shop",
        type=own["type"].upper(),
        name=span.name,
        start_time=datetime.fromtimestamp(span.start_time // 10**6 / 1000, UTC),
        end_time=datetime.fromtimestamp(span.end_time // 10**6 / 1000, UTC),
        session_id=own.get("session.id"),
        user_id=own.get("user.id"),
        input=own.get("input"),
        output=own.get("output"),
        model=own.get("model.name"),
        model_parameters=own.get("model.parameters"),
        usage_details={names[key]: count for key, count in usage.items() if key in names},
        metadata={key.removeprefix("metadata."): value for key, value in own.items() if key.startswith("metadata.")},
    )


def write_datasets(folder):
    order, refund = {"order_id": "4417"}, {"order_id": "4417", "amount": 12.5}
    goldens = [
        Golden(
            name="status", input="Where is 4417?", expected_tools=[ToolCall(name="get_order", input_parameters=order)]
        ),
        Golden(name="refund", input="Refund my café order.", expected_tools=[ToolCall(name="refund")]),
        Golden(name="prose", input="When are you open?", expected_output="From nine."),
    ]
    for kind in ("json", "jsonl", "csv"):
        EvaluationDataset(goldens=goldens).save_as(kind, str(folder), "deepeval")
    look, pay = ragas.ToolCall(name="get_order", args=order), ragas.ToolCall(name="refund", args=refund)
    conversation = [
        ragas.HumanMessage(content="Refund order 4417."),
        ragas.AIMessage(content="", tool_calls=[look]),
        ragas.ToolMessage(content='{"total": 12.5}'),
        ragas.AIMessage(content="", tool_calls=[ragas.ToolCall(name="refund", args=refund | {"amount": 125})]),
        ragas.ToolMessage(content="Done."),
        ragas.AIMessage(content="It is refunded."),
    ]
    samples = [
        MultiTurnSample(user_input=conversation, reference_tool_calls=[look, pay]),
        MultiTurnSample(user_input=[ragas.HumanMessage(content="Thanks!")], reference_tool_calls=[]),
    ]
    RagasDataset(samples=samples).to_jsonl(folder / "ragas.jsonl")
    RagasDataset(samples=samples).to_csv(folder / "ragas.csv")


def lines(path, texts):
    path.write_text("".join(f"{text}\n" for text in texts))


if __name__ == "__main__":
    for write in (write_datasets, write_langsmith, write_langfuse):
        write(Path(sys.argv[1]))
