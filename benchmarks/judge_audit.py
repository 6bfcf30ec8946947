"""A real model as the judge of simulated conversations, measured by simulated reviewers who know what was planted.

    python benchmarks/judge_audit.py BASE_URL [--model NAME] [--conversations 25]

BASE_URL is an OpenAI-compatible server, such as http://127.0.0.1:8000/v1. Each conversation is one request, and fits in
4,096 tokens. Ingest, the judge, labelling, the draw and the report are the product's own, in a temporary workspace.
"""

import argparse
import json
import random
import tempfile
from datetime import date
from pathlib import Path

from flywheel import api
from flywheel.core.json_values import Json
from flywheel.core.messages import Message, to_json_list
from flywheel.core.taxonomy import load_taxonomy
from flywheel.demo.customers import AGREEMENTS, Customer
from flywheel.demo.model import SimulatedModel
from flywheel.demo.playbook import SYSTEM_PROMPT
from flywheel.demo.shop import TOOLS, ShopError, run_tool
from flywheel.records import Label
from flywheel.review.wording import report_text
from flywheel.settings.judge import JudgeSettings
from flywheel.store.labels import append_labels
from flywheel.workspace import Workspace

AGENT = SimulatedModel("simulated-agent", fault_rate=0.4)
TODAY = date(2026, 3, 2)
REVIEWED_SHARE = 0.8


def answer_schema(classes: list[str]) -> Json:
    """A small model writes no JSON unless the server makes it, and seldom stops unless its texts have a limit."""

    def record(**fields: Json) -> Json:
        return {"type": "object", "properties": fields, "required": list(fields), "additionalProperties": False}

    text = {"type": "string", "maxLength": 60}
    quotes = {"type": "array", "items": text, "minItems": 1, "maxItems": 1}
    finding = record(step={"enum": [1, 2, 3, 4, 5]}, **{"class": {"enum": classes}}, reason=text, quotes=quotes)
    return record(findings={"type": "array", "items": finding, "maxItems": 1})


def judge_settings(home: Path, base_url: str, model: str) -> JudgeSettings:
    taxonomy = load_taxonomy(home)
    schema = answer_schema(list(filter(taxonomy.blames_model, taxonomy.classes)))
    answer_format = {"type": "json_schema", "json_schema": {"name": "answer", "schema": schema}}
    parameters = {"temperature": 0, "max_tokens": 150, "response_format": answer_format}
    return JudgeSettings(model=model, base_url=base_url, concurrency=1, parameters=parameters)


def conversation(name: str, faults: dict[tuple[str | None, int], str]) -> Json:
    """A chat row of one task, with only the tools near it. Adds its faults, by name and length of history."""
    rng = random.Random(name)
    customer = Customer(rng, TODAY)
    task = customer.tasks()[0]
    messages = [
        Message.of("system", SYSTEM_PROMPT.format(today=TODAY)),
        Message.of("user", customer.request(task, is_first=True)),
    ]
    while True:
        decision = AGENT.decide(messages)
        if decision.fault:
            faults[name, len(messages)] = decision.fault
        messages.append(decision.message)
        for call in decision.message.calls:
            try:
                result = json.dumps(run_tool(call.name, json.loads(call.arguments), customer.known_ids, rng))
            except (ShopError, json.JSONDecodeError) as error:
                result = f"Error: {error}"
            messages.append(Message.of_result(call.id, result))
        if wanted := decision.due.asks_for:
            messages.append(Message.of("user", AGREEMENTS[0] if wanted == "agreement" else customer.detail(wanted)))
        elif not decision.message.calls:
            break
    needed = [task, *([TOOLS[task.after]] if task.after else [])]
    offered = sorted({each for tool in needed for each in (tool.name, tool.like)})
    return {"id": name, "messages": to_json_list(messages), "tools": [TOOLS[each].definition.json for each in offered]}


def measure(home: Path, base_url: str, model: str, count: int) -> None:
    faults: dict[tuple[str | None, int], str] = {}
    rows = [conversation(f"chat-{number}", faults) for number in range(count)]
    workspace = Workspace(home)
    workspace.settings = workspace.settings.model_copy(update={"judge": judge_settings(home, base_url, model)})
    api.ingest(workspace, rows)
    print(api.judge(workspace), end="\n\n")
    api.label(workspace)

    steps = [step for step, _, _ in api.steps(workspace)]
    truth = {step.id: faults.get((step.source_id, len(step.messages))) for step in steps}
    answers = [
        Label(
            step_id=pick.step_id,
            verdict="error" if truth[pick.step_id] else "ok",
            source="person",
            author="simulated-reviewer",
            classes=tuple(filter(None, [truth[pick.step_id]])),
        )
        for pick in api.draw(workspace, round(REVIEWED_SHARE * len(steps)), seed=1)
    ]
    with workspace.store.writing() as connection:
        append_labels(connection, answers)
    api.label(workspace)
    print(report_text(api.error_rate(workspace).report))
    decisions = sum(bool(step.calls or truth[step.id]) for step in steps)
    print(f"\nPlanted: {len(faults) / decisions:.1%} ({len(faults)} of {decisions})")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("base_url")
    parser.add_argument("--model", default="local")
    parser.add_argument("--conversations", type=int, default=25)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        measure(Path(folder), options.base_url, options.model, options.conversations)


if __name__ == "__main__":
    main()
