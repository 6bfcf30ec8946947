"""Fine-tuning data from people's labels, kept apart from the sets that will test the model."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from flywheel.core.files import write_atomically
from flywheel.core.messages import Call, Message
from flywheel.records import Label, Step
from flywheel.regression.cases import Case
from flywheel.regression.holdout import TrainingLedger, is_unseen, leak_signature
from flywheel.regression.labelled import cannot_replay, labelled_steps
from flywheel.regression.near_duplicates import NearDuplicates
from flywheel.regression.sets import (
    EXPORTED_MANIFEST,
    PROMOTED,
    current_versions,
    exports,
    load_set,
    manifest_paths,
    read_manifest,
    save_set,
    stored_cases,
)
from flywheel.store.contents import encode
from flywheel.workspace import Workspace

_NO_RIGHT_REPLY = "no whole right reply is known"


@dataclass(frozen=True)
class TrainingExport:
    examples: int
    preference_pairs: int
    left_out: dict[str, int]
    taken_from_set: int

    def shortfall(self, training_share: float | None) -> str | None:
        """Why a file is empty, and what to do about it."""
        if self.preference_pairs:
            return None
        if self.examples:
            return "preferences.jsonl is empty: it needs corrected steps, and every exported step is a confirmed one."
        if self.left_out.keys() <= {_NO_RIGHT_REPLY}:
            return (
                "The files are empty: no person has confirmed or corrected a step that is whole. Draw steps with "
                "`flywheel review draw`, and have people answer them."
            )
        cause = (
            "The files are empty: the sets hold every usable step or a near-duplicate, and those are never exported."
        )
        if training_share:
            return f"{cause} Label more conversations: regression.sets.training_share keeps a share of new ones."
        return (
            f"{cause} Set training_share = 0.5 under [regression.sets] in flywheel.toml, and promotion will leave half "
            "of the conversations that are labelled from now on."
        )


def export_finetuning(workspace: Workspace, folder: Path) -> TrainingExport:
    """Write examples and preference pairs, in OpenAI's formats and in TRL's. No later set takes what they hold."""
    lines: dict[str, list[tuple[str, bytes]]] = {name: [] for name in ("chat", "preferences", "sft", "dpo")}
    left_out: Counter[str] = Counter()
    exported: dict[str, set[bytes]] = defaultdict(set)
    with workspace.exclusively("sets"):
        tested, tested_conversations = NearDuplicates(), set()
        for case in _kept_for_testing(workspace):
            tested.add(leak_signature(case.messages))
            tested_conversations.add(case.conversation_id)
        for step, label in labelled_steps(workspace):
            right = _right_reply(step, label)
            if label.source != "person" or right is None or cannot_replay(step, label):
                left_out[_NO_RIGHT_REPLY] += 1
            elif step.conversation_id in tested_conversations:
                left_out["its conversation is in a set"] += 1
            elif (signature := leak_signature(step.messages)) in tested:
                left_out["near-duplicate of a case"] += 1
            else:
                exported[step.conversation_id].add(signature)
                wrong = _reply(step.text, step.calls) if label.verdict == "error" else None
                for name, row in _rows(step, right, wrong).items():
                    lines[name].append((step.conversation_id, encode(row)))
        # The files come last: a kill must never leave data outside that a set holds or could still take.
        files = {folder / f"{name}.jsonl": rows for name, rows in lines.items()}
        (ledger := TrainingLedger(workspace)).remember(exported, files)
        taken = _take_from_set(workspace, ledger)
        for path, rows in files.items():
            write_atomically(path, b"".join(line + b"\n" for _, line in rows))
    return TrainingExport(len(lines["chat"]), len(lines["preferences"]), dict(left_out), taken)


def _kept_for_testing(workspace: Workspace) -> list[Case]:
    """Every stored case. With no training_share, the seen half of the production set is given up, where it can be."""
    stored = list(stored_cases(workspace))
    if workspace.settings.regression.sets.training_share is not None:
        return stored
    others = [
        manifest.version for path in manifest_paths(workspace) if (manifest := read_manifest(path)).name != PROMOTED
    ]
    copies = [folder for folder in exports(workspace) if (folder / EXPORTED_MANIFEST).exists()]
    kept = [case for case in stored if case.critical or is_unseen(case.conversation_id)]
    references: list[str | Path] = [*others, *copies]
    return kept + [case for reference in references for case in load_set(workspace, reference).cases]


def _take_from_set(workspace: Workspace, ledger: TrainingLedger) -> int:
    """Cut a version of the production set without the exported conversations, and count the cases that left."""
    cases = load_set(workspace, PROMOTED).cases if PROMOTED in current_versions(workspace) else []
    if len(kept := ledger.untrained(cases)) < len(cases):
        save_set(workspace, PROMOTED, kept)
    return len(cases) - len(kept)


def _right_reply(step: Step, label: Label) -> Message | None:
    """A correction to "no call" does not say what to answer instead, so it teaches nothing."""
    return _reply(step.text, step.calls) if label.verdict == "ok" else _reply(None, label.correction or ())


def _reply(text: str | None, calls: Sequence[Call]) -> Message | None:
    numbered = [Call(call.name, call.arguments or "{}", f"call_{n}") for n, call in enumerate(calls, start=1)]
    return Message.of("assistant", text, numbered) if text or calls else None


def _rows(step: Step, right: Message, wrong: Message | None) -> dict[str, dict[str, Any]]:
    """The step's line in each file. Nobody confirmed the earlier replies, so only the last is trained on."""
    tools = [tool.to_request() for tool in step.tools or ()]
    history = [message.with_fields(weight=0) if message.role == "assistant" else message for message in step.messages]
    question = {"prompt": list(map(_for_templates, step.messages)), "tools": tools}
    rows: dict[str, dict[str, Any]] = {
        "chat": {"messages": [*history, right], "tools": tools},
        "sft": question | {"completion": [_for_templates(right)]},
    }
    if wrong and wrong != right:
        asked = {"messages": step.messages, "tools": tools}
        rows["preferences"] = {"input": asked, "preferred_output": [right], "non_preferred_output": [wrong]}
        rows["dpo"] = question | {"chosen": [_for_templates(right)], "rejected": [_for_templates(wrong)]}
    return rows


def _for_templates(message: Message) -> Message:
    """Chat templates take content as text, and arguments as an object. Given JSON text, they would quote it again."""
    plain = Message.of("system" if message.is_instruction else message.role, message.text, message.calls)
    plain = plain.with_fields(tool_call_id=message.call_id) if message.call_id else plain
    return plain.with_arguments(lambda text: text if (value := Call("", text).parsed_arguments()) is None else value)
