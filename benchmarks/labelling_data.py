"""The public traces with their detections and verdicts, for the fitting script and the quality benchmark."""

import zlib
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from default_models import embedding_model

from flywheel.core.files import json_records
from flywheel.core.policy import ToolPolicy
from flywheel.core.progress import progress
from flywheel.detectors.builtin import BuiltinChecks
from flywheel.detectors.detector import DetectedStep, merge
from flywheel.models.embedder import load_embedder

# BFCL's checker reports one error a row. Those that hide their cause have no class here.
CLASS_OF_ERROR = {
    "irrelevance_error": "unneeded_call",
    "value_error": "wrong_value",
    "type_error": "type_mismatch",
    "missing_optional": "missing_arg",
    "missing_required": "missing_arg",
    "unexpected_param": "unexpected_arg",
    "wrong_func_name": "wrong_tool",
}
IS_BAD = {"fault": True, "good": False, "unknown": None}
ACCEPTED_WRITES = ("gold_write", "unwanted_write", "wrong_value")


@dataclass(frozen=True)
class Bag:
    """The steps that one verdict covers."""

    steps: list[DetectedStep]
    is_bad: bool | None
    group: str
    stratum: str
    error_class: str | None

    @property
    def model(self) -> str:
        return self.steps[0].step.model or ""

    def fold(self, folds: int) -> int:
        return zlib.crc32(self.group.encode()) % folds


@dataclass(frozen=True)
class Corpus:
    bags: list[Bag]

    @property
    def steps(self) -> list[DetectedStep]:
        return [step for bag in self.bags for step in bag.steps]

    def where(self, keep) -> "Corpus":
        return Corpus([bag for bag in self.bags if keep(bag)])


def load_corpus(data: Path, name: str) -> Corpus:
    truths = [truth for _, truth in json_records(data / "traces" / f"{name}.truth.jsonl.gz")]
    return with_verdicts(detect(data / "traces" / f"{name}.jsonl.gz"), truths)


def load_agents(data: Path) -> dict[str, Corpus]:
    """By agent, a bag for each step. Its class is the kind that the truth gives, and its verdict may be unknown."""
    agents = {}
    for path in sorted((data / "steps").glob("*.truth.jsonl.gz")):
        name = path.name.split(".")[0]
        rows = data / "traces" / "episodes.jsonl.gz" if name == "support" else path.with_name(f"{name}.jsonl.gz")
        steps = {(step.step.conversation_id, step.step.index): step for step in detect(rows)}
        agents[name] = Corpus(
            [
                Bag(
                    [steps[row["id"], each["index"]]],
                    IS_BAD[each["verdict"]],
                    row["group"],
                    row["domain"],
                    each["kind"],
                )
                for _, row in json_records(path)
                for each in row["steps"]
            ]
        )
    return agents


def detect(path: Path) -> list[DetectedStep]:
    from flywheel.spans.chat_rows import steps_of_row

    embedder = load_embedder(embedding_model())
    rows = json_records(path)
    conversations = [steps_of_row(row, place) for place, row in progress(path.name, "conversations", rows)]
    checks = BuiltinChecks(ToolPolicy(), lambda texts: dict(zip(texts, embedder.embed(list(texts)), strict=True)))
    return merge(conversations, [checks.detect(conversations)])


def with_verdicts(detected: list[DetectedStep], truths: list[dict]) -> Corpus:
    steps = defaultdict(list)
    for step in detected:
        steps[step.step.conversation_id].append(step)
    bags = []
    for truth in (truth for truth in truths if truth["id"] in steps):
        own = steps[truth["id"]]
        if "success" in truth:
            bags.append(Bag(own, not truth["success"], truth["group"], truth["domain"], None))
        else:
            bags.append(
                Bag(own[-1:], not truth["correct"], truth["group"], truth["category"], true_class(truth, own[-1]))
            )
    return Corpus(bags)


def true_class(truth: dict, step: DetectedStep) -> str | None:
    error, calls = truth["error_type"] or "", step.step.calls
    if error.endswith("wrong_count"):
        return "missing_call" if len(calls) < len(truth["expected"]) else "unneeded_call"
    return next((CLASS_OF_ERROR[part] for part in error.split(":") if part in CLASS_OF_ERROR), None)
