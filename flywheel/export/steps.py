"""Steps as `flywheel export steps` prints them."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any, NamedTuple

from flywheel.core.messages import to_json_list
from flywheel.records import Label, Prelabel, Step
from flywheel.store.labels import current_labels
from flywheel.store.prelabels import read_prelabels
from flywheel.store.steps import call_to_json, conversation_batches
from flywheel.workspace import Workspace


class LabelledStep(NamedTuple):
    step: Step
    prelabel: Prelabel | None
    label: Label | None


def labelled_steps(workspace: Workspace) -> Iterator[LabelledStep]:
    for conversations in conversation_batches(workspace.store):
        steps = [step for conversation in conversations for step in conversation]
        ids = [step.id for step in steps]
        with workspace.store.reading() as connection:
            prelabels, labels = read_prelabels(connection, ids), current_labels(connection, ids)
        for step in steps:
            yield LabelledStep(step, prelabels.get(step.id), labels.get(step.id))


def exported_steps(workspace: Workspace) -> Iterator[dict[str, Any]]:
    for step, prelabel, label in labelled_steps(workspace):
        yield _step(step) | {"prelabel": prelabel and _prelabel(prelabel), "label": label and _label(label)}


def _step(step: Step) -> dict[str, Any]:
    time = step.started_at or step.stored_at
    return {
        "id": step.id,
        "conversation_id": step.conversation_id,
        "source_id": step.source_id,
        "index": step.index,
        "model": step.model,
        "messages": to_json_list(step.messages),
        "tools": step.tools and to_json_list(step.tools),
        "text": step.text,
        "calls": [call_to_json(call) for call in step.calls],
        "usage": step.usage and asdict(step.usage),
        "weight": step.weight,
        "gaps": step.gaps,
        "time": time and time.isoformat(),
        "duration_ms": step.duration_ms,
        "trace_id": step.trace_id,
        "service": step.service,
        "prompt_version": step.prompt_version,
        "agent": step.agent,
        "user_id": step.user_id,
        "feedback": step.feedback,
        "metadata": step.metadata,
    }


def _prelabel(prelabel: Prelabel) -> dict[str, Any]:
    return {
        "p_error": prelabel.p_error,
        "class": prelabel.error_class,
        "cluster": prelabel.cluster_id,
        "findings": [
            {"class": finding.error_class, "evidence": finding.evidence, "check": finding.check}
            for finding in prelabel.findings
        ],
    }


def _label(label: Label) -> dict[str, Any]:
    correction = label.correction and [{"name": call.name, "arguments": call.arguments} for call in label.correction]
    return {
        "verdict": label.verdict,
        "source": label.source,
        "author": label.author,
        "classes": label.classes,
        "correction": correction,
        "note": label.note,
        "taxonomy_version": label.taxonomy_version,
    }
