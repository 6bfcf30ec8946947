"""The first half of the stage: examining the conversations that are new or changed, and storing what was seen."""

import hashlib
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from flywheel.core import messages, outcomes, schemas, wording
from flywheel.core.policy import ToolPolicy
from flywheel.core.progress import progress
from flywheel.core.taxonomy import Taxonomy
from flywheel.detectors.builtin import Examined, examine
from flywheel.detectors.causes import causes_of, strongest_first
from flywheel.detectors.checks import CERTAIN, HUNCH
from flywheel.detectors.context import Flag
from flywheel.detectors.model import HARD, WEIGHTS, judged_weight, load_model
from flywheel.detectors.user_rules import load_own_rules, rule_files
from flywheel.labelling.vector_cache import cached_vectors
from flywheel.records import Finding, Label
from flywheel.store import prelabels
from flywheel.store.steps import conversation_batches
from flywheel.workspace import Workspace


def recipe_of(workspace: Workspace, taxonomy: Taxonomy, policy: ToolPolicy) -> str:
    """A hash of all that decides an examination, our own code included, so that an upgrade is picked up too."""
    shared = [Path(str(module.__file__)) for module in (messages, outcomes, schemas, wording)]
    files = [*sorted(Path(__file__).parent.rglob("*.py")), *shared, WEIGHTS, *rule_files(workspace)]
    settings = taxonomy.version, policy.model_dump_json(), workspace.embedding_model.key
    contents = b"".join(path.name.encode() + path.read_bytes() for path in files)
    return hashlib.sha256(repr(settings).encode() + contents).hexdigest()[:16]


def examine_changes(workspace: Workspace, taxonomy: Taxonomy, policy: ToolPolicy, recipe: str) -> int:
    with workspace.store.reading() as connection:
        stale = prelabels.stale_conversations(connection, recipe)
    if not stale:
        return 0
    own_rules, count = load_own_rules(workspace, taxonomy), 0
    with progress("Pre-labelling", "conversations", total=len(stale)) as bar:
        for conversations in conversation_batches(workspace.store, stale):
            steps = examine(conversations, policy, partial(cached_vectors, workspace), own_rules)
            rows = [
                row | {"revision": stale[row["conversation_id"]], "recipe": recipe} for row in _rows(steps, taxonomy)
            ]
            labels = [label for step in steps if (label := _rule_label(step, taxonomy))]
            with workspace.store.writing() as connection:
                prelabels.replace_examinations(connection, rows)
                prelabels.keep_labels(connection, "rule", labels, among=[step.step.id for step in steps])
            count += len(steps)
            bar.update(len(conversations))
    return count


def _rows(steps: list[Examined], taxonomy: Taxonomy) -> list[dict[str, Any]]:
    def stored(flag: Flag) -> str:
        return prelabels.finding_json(Finding(flag.error_class, flag.evidence, flag.check))

    def renamed(flag: Flag) -> Flag:
        return replace(flag, error_class=taxonomy.current_name(flag.error_class))

    model, signals = load_model(), [step.signals for step in steps]
    checks = [sorted({flag.check for flag in step.flags if taxonomy.blames_model(flag.error_class)}) for step in steps]
    columns = steps, checks, model.scores(signals, checks), model.all_signals(signals), causes_of(steps, model)
    return [
        {
            "step_id": step.step.id,
            "conversation_id": step.step.conversation_id,
            "score": score,
            "makes_call": bool(step.step.calls),
            "checks": raised,
            "findings": [stored(renamed(flag)) for flag in strongest_first(step.flags)],
            "hunch": stored(renamed(cause)) if cause.check == HUNCH else None,
            "error_class": renamed(cause).error_class,
            "check_name": cause.check,
            "subject": cause.subject[:200].encode(errors="replace").decode(),
            "is_evident": any(judged_weight(check) >= HARD for check in raised)
            or (cause.check != HUNCH and not taxonomy.blames_model(cause.error_class)),
            "signals": values.tobytes(),
            "vector": (step.vector * 127).round().astype(np.int8).tobytes(),
        }
        for step, raised, score, values, cause in zip(*columns, strict=True)
    ]


def _rule_label(examined: Examined, taxonomy: Taxonomy) -> Label | None:
    classes = sorted({taxonomy.current_name(flag.error_class) for flag in examined.flags if flag.check in CERTAIN})
    if not classes:
        return None
    return Label(
        step_id=examined.step.id,
        verdict="error",
        source="rule",
        author="rules",
        classes=tuple(classes),
        taxonomy_version=taxonomy.version,
    )
