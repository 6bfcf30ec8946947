"""Flywheel's scorer beside bfcl-eval's checker on the same rows: their speed, and where their verdicts differ.

    pip install --no-deps --target PEER bfcl-eval
    python benchmarks/scoring_speed.py DATA PEER

DATA holds traces/calls.jsonl.gz and traces/calls.truth.jsonl.gz. Both sides start from the calls with their
arguments as JSON text, as a server sends them, and from a list of tools in their own form. Flywheel is timed twice:
from answers in its own form, as a set stores them, and from BFCL's, which it must first convert for each row.
"""

import argparse
import gc
import json
import sys
import time
from collections import Counter, defaultdict
from pathlib import Path
from types import SimpleNamespace

from flywheel.core.files import json_records
from flywheel.core.messages import Call, parse_tools
from flywheel.scoring.bfcl import expectation_of
from flywheel.scoring.contract import load_contract
from flywheel.scoring.scorer import Scorer, Situation

ROUNDS = 7


def load_checker(folder):
    """The checker asks its table of models only whether dots were renamed. The real table imports every model's SDK."""
    sys.path.append(str(folder))
    table = defaultdict(lambda: SimpleNamespace(underscore_to_dot=False))
    sys.modules["bfcl_eval.constants.model_config"] = SimpleNamespace(MODEL_CONFIG_MAPPING=table)
    from bfcl_eval.constants.enums import Language
    from bfcl_eval.eval_checker.ast_eval.ast_checker import ast_checker

    def check(functions, calls, expected, category):
        decoded = [{call.name: json.loads(call.arguments)} for call in calls]
        if not expected:
            return not decoded
        return bool(decoded) and ast_checker(functions, decoded, expected, Language.PYTHON, category, "model")["valid"]

    return check


def bfcl_schema(schema):
    converted = schema | {"type": {"object": "dict", "number": "float", None: "any"}.get(t := schema.get("type"), t)}
    if isinstance(schema.get("properties"), dict):
        converted["properties"] = {name: bfcl_schema(part) for name, part in schema["properties"].items()}
    if isinstance(schema.get("items"), dict):
        converted["items"] = bfcl_schema(schema["items"])
    return converted


def read_rows(data):
    files = (json_records(data / "traces" / name) for name in ("calls.jsonl.gz", "calls.truth.jsonl.gz"))
    for (place, row), (_, truth) in zip(*files, strict=True):
        if truth["expected"] is not None:
            reply = row["messages"][-1]
            calls = [Call(**call["function"]) for call in reply.get("tool_calls") or ()]
            functions = [t["function"] | {"parameters": bfcl_schema(t["function"]["parameters"])} for t in row["tools"]]
            ours = (
                truth["expected"],
                expectation_of(truth["expected"], place),
                calls,
                reply.get("content"),
                parse_tools(row["tools"]),
            )
            yield ours, (functions, calls, truth["expected"], truth["category"]), truth


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("peer", type=Path, help="the folder that bfcl-eval is installed in")
    options = parser.parse_args()
    check = load_checker(options.peer)
    score = Scorer(load_contract("bfcl"), similarity=None).score
    ours, theirs, truths = zip(*read_rows(options.data), strict=True)
    gc.freeze()
    sides = {
        "Flywheel, from its own answers": lambda: [
            score(expect, calls, text, Situation.of(tools)).passed for _, expect, calls, text, tools in ours
        ],
        "Flywheel, from BFCL's answers": lambda: [
            score(expectation_of(answers, ""), calls, text, Situation.of(tools)).passed
            for answers, _, calls, text, tools in ours
        ],
        "bfcl-eval": lambda: [check(*row) for row in theirs],
    }
    seconds, verdicts = defaultdict(list), {}
    for _ in range(ROUNDS):
        for name, run in sides.items():
            start = time.process_time()
            verdicts[name] = run()
            seconds[name].append(time.process_time() - start)
    for name in sides:
        differing = [truth for truth, passed in zip(truths, verdicts[name], strict=True) if passed != truth["correct"]]
        print(
            f"{name}: {1e6 * min(seconds[name]) / len(ours):.2f} µs of CPU a row; agrees with the recorded verdict on "
            f"{len(ours) - len(differing):,} of {len(ours):,} rows"
        )
        for (question, error), count in Counter((t["question_id"], t["error_type"]) for t in differing).most_common():
            print(f"  {count} of {question}, recorded as {error or 'correct'}")
    ratios = {name: min(seconds["bfcl-eval"]) / min(seconds[name]) for name in sides if name != "bfcl-eval"}
    for name, ratio in ratios.items():
        print(f"{name}: {ratio:.2f} times as fast as bfcl-eval")
    print("Target: at least 1, with each side's answers in its own form")
    return 0 if ratios["Flywheel, from its own answers"] >= 1 else 1


if __name__ == "__main__":
    sys.exit(main())
