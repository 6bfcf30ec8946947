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


@dataclass(frozen=True)
class Bag:
    """The steps that one verdict covers."""

    steps: list[DetectedStep]
    is_bad: bool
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
    from flywheel.spans.chat_rows import steps_of_row

    embedder = load_embedder(embedding_model())
    rows = json_records(data / "traces" / f"{name}.jsonl.gz")
    conversations = [steps_of_row(row, place) for place, row in progress(name, "conversations", rows)]
    checks = BuiltinChecks(ToolPolicy(), lambda texts: dict(zip(texts, embedder.embed(list(texts)), strict=True)))
    detected = merge(conversations, [checks.detect(conversations)])
    return with_verdicts(detected, [truth for _, truth in json_records(data / "traces" / f"{name}.truth.jsonl.gz")])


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
