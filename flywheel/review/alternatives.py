"""Asking people whether a candidate's valid but different answer is right too."""

import hashlib
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from flywheel.core.messages import Call
from flywheel.review.corrections import canonical
from flywheel.store.proposals import add_proposals, judged_proposals
from flywheel.workspace import Workspace


class Proposal(NamedTuple):
    step_id: str
    calls: Sequence[Call]
    text: str | None = None  # of a reply with no call
    urgency: int = 0  # the lowest is asked first


class Alternative(NamedTuple):
    step_id: str
    calls: tuple[Call, ...]
    accepted: bool | None  # None: nobody has decided yet
    text: str | None = None


def ask(workspace: Workspace, proposals: Iterable[Proposal]) -> int:
    """Queue those not asked before, and count them. This needs no server: the next push sends them."""
    by_key = {}
    for step_id, calls, text, urgency in proposals:
        text = text and text.encode(errors="replace").decode()
        key = f"{step_id}:{hashlib.sha256((canonical(calls) + (text or '')).encode()).hexdigest()[:12]}"
        by_key[key] = step_id, [Call(call.name, call.arguments) for call in calls], text, urgency
    with workspace.store.writing() as connection:
        return add_proposals(connection, by_key)


def verdicts(workspace: Workspace) -> list[Alternative]:
    """Every proposal as of the last pull. It is accepted only if all who answered accept it."""
    with workspace.store.reading() as connection:
        return [Alternative(*row) for row in judged_proposals(connection)]
