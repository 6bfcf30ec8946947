"""Fine-tuning data from people's labels, kept apart from every set."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from flywheel.core.files import write_atomically
from flywheel.core.messages import Call, Message
from flywheel.records import Label, Step
from flywheel.regression.holdout import TrainingLedger, leak_signature
from flywheel.regression.labelled import cannot_replay, labelled_steps
from flywheel.regression.near_duplicates import NearDuplicates
from flywheel.regression.sets import stored_cases
from flywheel.store.contents import encode
from flywheel.workspace import Workspace

_NO_RIGHT_REPLY = "no whole right reply is known"


@dataclass(frozen=True)
class TrainingExport:
    examples: int
    preference_pairs: int
    left_out: dict[str, int]

    def shortfall(self, training_share: float) -> str | None:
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
    """Write chat.jsonl and preferences.jsonl in OpenAI's formats. No later set takes what they hold."""
    examples, pairs = [], []
    left_out: Counter[str] = Counter()
    exported: dict[str, set[bytes]] = defaultdict(set)
    with workspace.exclusively("sets"):
        tested, tested_conversations = NearDuplicates(), set()
        for case in stored_cases(workspace):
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
                examples.append((step.conversation_id, encode(_example(step, right))))
                if label.verdict == "error" and (wrong := _reply(step.text, step.calls)) and wrong != right:
                    question = {"messages": step.messages, "tools": [tool.to_request() for tool in step.tools or ()]}
                    pair = {"input": question, "preferred_output": [right], "non_preferred_output": [wrong]}
                    pairs.append((step.conversation_id, encode(pair)))
        # First the ledger: a kill must never leave data outside that a set could still take.
        files = {folder / "chat.jsonl": examples, folder / "preferences.jsonl": pairs}
        TrainingLedger(workspace).remember(exported, files)
        for path, lines in files.items():
            write_atomically(path, b"".join(line + b"\n" for _, line in lines))
    return TrainingExport(len(examples), len(pairs), dict(left_out))


def _right_reply(step: Step, label: Label) -> Message | None:
    """A correction to "no call" does not say what to answer instead, so it teaches nothing."""
    return _reply(step.text, step.calls) if label.verdict == "ok" else _reply(None, label.correction or ())


def _reply(text: str | None, calls: Sequence[Call]) -> Message | None:
    numbered = [Call(call.name, call.arguments or "{}", f"call_{n}") for n, call in enumerate(calls, start=1)]
    return Message.of("assistant", text, numbered) if text or calls else None


def _example(step: Step, reply: Message) -> dict[str, Any]:
    # Nobody confirmed the earlier replies, so they carry no weight in training.
    history = [message.with_fields(weight=0) if message.role == "assistant" else message for message in step.messages]
    return {"messages": [*history, reply], "tools": [tool.to_request() for tool in step.tools or ()]}
