"""Where people overruled the judge, a few of their answers as its examples."""

from dataclasses import dataclass

from flywheel.core.taxonomy import Taxonomy, load_taxonomy
from flywheel.detectors.checks import FLAGGED
from flywheel.detectors.judge_prompt import Example
from flywheel.detectors.judge_transcript import excerpt
from flywheel.records import Label
from flywheel.store import judge_examples
from flywheel.store.audits import newest_opinions
from flywheel.store.database import Connection
from flywheel.store.labels import current_labels
from flywheel.store.steps import read_steps
from flywheel.workspace import Workspace

_MOST_OF_EACH = 3  # false alarms, and missed faults. Every request pays for them
_LONGEST_NOTE = 300


@dataclass(frozen=True, slots=True)
class Edition:
    number: int  # 0 until examples are first chosen
    examples: dict[str, Example]  # by step id


def examples_for(workspace: Workspace) -> list[Example]:
    return list(current_edition(workspace).examples.values())


def current_edition(workspace: Workspace) -> Edition:
    """An example follows its step and its label, so it goes when one is erased or the other withdrawn."""
    taxonomy = load_taxonomy(workspace.home)
    with workspace.store.reading() as connection:
        number, step_ids = judge_examples.newest_edition(connection), judge_examples.example_steps(connection)
        steps, labels = read_steps(connection, step_ids), current_labels(connection, step_ids)
    examples = {}
    for step_id in step_ids:
        if (label := labels.get(step_id)) and _can_teach(label, taxonomy):
            classes = [taxonomy.current_name(name) for name in label.classes if taxonomy.blames_model(name)]
            note = (label.note or "")[:_LONGEST_NOTE]
            examples[step_id] = Example(
                excerpt(steps[step_id]), label.verdict == "error", next(iter(classes), ""), note
            )
    return Edition(number, examples)


def renew_examples(workspace: Workspace, *, clear: bool = False) -> bool:
    """Choose the examples anew, or none. Says whether they changed."""
    taxonomy = load_taxonomy(workspace.home)
    with workspace.store.writing() as connection:
        chosen = [] if clear else _choose(connection, taxonomy)
        is_changed = sorted(chosen) != judge_examples.example_steps(connection)
        if is_changed:
            judge_examples.add_edition(connection, chosen)
    return is_changed


def _choose(connection: Connection, taxonomy: Taxonomy) -> list[str]:
    """Each from another conversation, and of another kind of mistake."""
    candidates = judge_examples.reviewed_judged_steps(connection)
    labels = current_labels(connection, [step_id for step_id, _, _ in candidates])
    opinions = newest_opinions(connection, taxonomy, labels)
    chosen: dict[bool, list[str]] = {False: [], True: []}
    taken: set[object] = set()
    for step_id, conversation_id, tool in candidates:
        label = labels[step_id]
        is_fault, kind = label.verdict == "error", (label.verdict, label.classes, tool)
        is_overruled = _can_teach(label, taxonomy) and is_fault != (opinions[step_id].confidence >= FLAGGED)
        if is_overruled and len(chosen[is_fault]) < _MOST_OF_EACH and taken.isdisjoint([conversation_id, kind]):
            chosen[is_fault].append(step_id)
            taken |= {conversation_id, kind}
    return chosen[False] + chosen[True]


def _can_teach(label: Label, taxonomy: Taxonomy) -> bool:
    is_outage = bool(label.classes) and not any(map(taxonomy.blames_model, label.classes))
    return label.source == "person" and label.verdict != "cannot_tell" and not is_outage
