"""What choosing a set's cases needs to know of each, so that only the chosen ones are read whole."""

import json
from typing import NamedTuple

from flywheel.core.messages import Message
from flywheel.regression.cases import Case
from flywheel.regression.holdout import leak_signature
from flywheel.regression.near_duplicates import signature


class Outline(NamedTuple):
    id: str
    conversation_id: str
    origin: str
    critical: bool
    has_answers: bool
    group: tuple[str, str]
    tool_names: tuple[str, ...]
    signature: bytes
    leak_signature: bytes

    @classmethod
    def of(cls, case: Case) -> "Outline":
        facts = case.id, case.conversation_id, case.provenance.origin, case.critical, bool(case.expect.answers)
        return cls(*facts, case.group, case.tool_names, signature(_user_request(case)), leak_signature(case.messages))

    def to_text(self) -> str:
        return json.dumps(self, default=bytes.hex)

    @classmethod
    def from_text(cls, text: str) -> "Outline":
        id, conversation_id, origin, critical, has_answers, group, tool_names, own, leak = json.loads(text)
        signatures = bytes.fromhex(own), bytes.fromhex(leak)
        return cls(id, conversation_id, origin, critical, has_answers, tuple(group), tuple(tool_names), *signatures)


def _user_request(case: Case) -> list[Message]:
    """The messages that near-duplicates are found by. Episodes often open alike, so all their user turns count."""
    if not (turns := case.task.get("user")):
        return case.messages
    said = [str(case.messages[-1].content), *(turn["says"] for turn in turns)]
    return [Message.of("user", "\n".join(said))]
