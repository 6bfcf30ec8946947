"""The local Argilla server with 10,000 records and two simulated annotators at once.

Each annotator makes the UI's calls with no pause: fetch a page of pending records, submit one, read the progress.
Run: python benchmarks/argilla_load.py [--records N] [--answers N]
"""

import argparse
import json
import os
import statistics
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from dashboard_store import write_steps
from flywheel.connectors.argilla.api import Api
from flywheel.connectors.argilla.environment import installed_python
from flywheel.connectors.argilla.local import LocalServer

from flywheel.core.messages import Call, Message, Tool, ToolResult
from flywheel.records import Step
from flywheel.review.reviewer import open_reviewer
from flywheel.review.sync import pull, push
from flywheel.store.database import insert_rows
from flywheel.workspace import Workspace

SMALL_SHARE = 10
TOOLS = [
    Tool.of(
        name=f"tool_{number}",
        description=f"Looks up one kind of record, number {number}, by its id.",
        parameters={"type": "object", "properties": {"id": {"type": "string"}}, "required": ["id"]},
    )
    for number in range(50)
]
PENDING = [
    {"type": "terms", "scope": {"entity": entity, "property": "status"}, "values": ["pending"]}
    for entity in ("response", "record")
]


def add_drawn_steps(workspace, numbers):
    steps = [
        Step(
            id=f"{number:024x}",
            conversation_id=str(number),
            model="simulated",
            messages=[
                Message.of(("user", "assistant")[turn % 2], f"Turn {turn} on order {number}. " * 8) for turn in range(7)
            ],
            tools=TOOLS,
            calls=(Call(f"tool_{number % 50}", json.dumps({"id": str(number)}), result=ToolResult("found")),),
        )
        for number in numbers
    ]
    write_steps(workspace.store, steps)
    pick = {"draw_id": 1, "position": 0, "probability": 1.0, "audit_probability": 0.1, "is_audit": False}
    with workspace.store.writing() as connection:
        insert_rows(connection, "prelabels", [{"step_id": s.id, "p_error": 0.1, "findings": "[]"} for s in steps])
        insert_rows(connection, "picks", [{"step_id": step.id} | pick for step in steps])


def timed(work, *arguments):
    start = time.perf_counter()
    result = work(*arguments)
    return time.perf_counter() - start, result


def search(api, dataset, body):
    query = {"include": "responses,suggestions", "limit": 10}
    return api.call("POST", f"/me/datasets/{dataset}/records/search", body, params=query)["items"]


def answer_next(api, dataset):
    record = search(api, dataset, {"filters": {"and": PENDING}})[0]["record"]
    response = {"status": "submitted", "values": {"verdict": {"value": "ok"}}}
    api.call("POST", f"/records/{record['id']}/responses", response)
    api.call("GET", f"/me/datasets/{dataset}/metrics")
    api.call("GET", f"/datasets/{dataset}/progress")


def annotate(annotators, dataset, count):
    """The seconds that each answer took, with all the annotators at work together."""
    with ThreadPoolExecutor() as pool:
        runs = pool.map(lambda api: [timed(answer_next, api, dataset)[0] for _ in range(count)], annotators)
        return [seconds for run in runs for seconds in run]


def measure(workspace, records, answers):
    reviewer, server, small = open_reviewer(workspace), LocalServer(workspace), records // SMALL_SHARE
    owner = Api(server.url(), server.api_key)
    for name in ("first", "second"):
        reviewer.add_annotator(name)
    annotators = [Api(owner.url, user["api_key"]) for user in owner.items("/users") if user["role"] == "annotator"]

    add_drawn_steps(workspace, range(small))
    small_push, _ = timed(push, workspace)
    [dataset] = reviewer.datasets()
    small_queue = annotate(annotators, dataset, answers)
    small_pull, first = timed(pull, workspace)
    add_drawn_steps(workspace, range(small, records))
    large_push, _ = timed(push, workspace)
    large_queue = annotate(annotators, dataset, answers)
    large_pull, second = timed(pull, workspace)

    by_tool = {"type": "terms", "scope": {"entity": "metadata", "metadata_property": "tool"}, "values": ["tool_7"]}
    filtering, _ = timed(search, annotators[0], dataset, {"filters": {"and": [*PENDING, by_tool]}})
    searching, _ = timed(search, annotators[0], dataset, {"query": {"text": {"q": f"{records - 1:024x}"}}})
    large, little = statistics.median(large_queue), statistics.median(small_queue)
    print(f"Push {records - small:,} records: {large_push:.1f} s. Pull {records:,}: {large_pull:.1f} s.")
    print(f"An answer and the next page, two annotators at once: median {large:.3f} s, worst {max(large_queue):.3f} s.")
    print(f"Filter by tool: {filtering:.3f} s. Search all text: {searching:.3f} s.")
    return [
        ("answers lost", 4 * answers - first.labels - second.labels, 0),
        (f"time to answer, {records:,} records over {small:,}", large / little, 3),
        ("push time a record, large over small", large_push / (records - small) / (small_push / small), 1.5),
        ("pull time a record, large over small", large_pull / records / (small_pull / small), 1.5),
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, default=10_000)
    parser.add_argument("--answers", type=int, default=50, help="by each annotator, at each size")
    options = parser.parse_args()
    installed_python()
    with tempfile.TemporaryDirectory() as folder:
        os.environ.pop("ARGILLA_API_URL", None)
        os.environ["FLYWHEEL_KEY_FILE"] = f"{folder}/key"
        Path(folder, "flywheel.toml").write_text("[review]\nport = 0\ndouble_share = 0")
        workspace, start = Workspace(Path(folder)), time.perf_counter()
        with open_reviewer(workspace).running():
            print(f"First start: {time.perf_counter() - start:.1f} s.")
            results = measure(workspace, options.records, options.answers)
    for name, value, target in results:
        print(f"{'met   ' if value <= target else 'MISSED'} {name}: {value:.2f} (target: at most {target})")
    return any(value > target for _, value, target in results)


if __name__ == "__main__":
    sys.exit(main())
