"""Loads an export's formats with each tool's own loader, and saves two of them again. It runs in their environment."""

import json
import sys
from pathlib import Path

from deepeval.dataset import EvaluationDataset
from inspect_ai.dataset import json_dataset
from inspect_ai.tool import ToolInfo
from langsmith.schemas import ExampleCreate
from ragas import EvaluationDataset as RagasDataset
from ragas.messages import AIMessage
from ragas.metrics import ToolCallAccuracy

formats, saved = map(Path, sys.argv[1:])
examples = [ExampleCreate(**json.loads(line)) for line in (formats / "langsmith.jsonl").read_text().splitlines()]
due = [
    [
        (call["function"]["name"], json.loads(call["function"]["arguments"]))
        for call in example.outputs["messages"][0].get("tool_calls", [])
    ]
    for example in examples
]

goldens = EvaluationDataset()
goldens.add_goldens_from_json_file(str(formats / "deepeval.json"))
assert [[(call.name, call.input_parameters) for call in golden.expected_tools] for golden in goldens.goldens] == due
goldens.save_as("json", str(saved), "deepeval")

samples = json_dataset(str(formats / "inspect.jsonl"))
assert [[(call["function"], call["arguments"]) for call in json.loads(sample.target)] for sample in samples] == due
assert [len(sample.input) for sample in samples] == [len(example.inputs["messages"]) for example in examples]
assert all(ToolInfo(**tool).name for sample in samples for tool in sample.metadata["tools"])

conversations = RagasDataset.from_jsonl(formats / "ragas.jsonl")
conversations.to_jsonl(saved / "ragas.jsonl")
for sample, calls in zip(conversations, due, strict=True):
    if calls:
        reply = AIMessage(content="", tool_calls=[{"name": name, "args": arguments} for name, arguments in calls])
        sample.user_input.append(reply)
        assert ToolCallAccuracy().multi_turn_score(sample) > 0.999
print(f"DeepEval, Inspect, LangSmith and Ragas each load {len(due)} cases, with the same calls")
