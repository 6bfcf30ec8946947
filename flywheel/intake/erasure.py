"""Removing a person from the spool."""

from collections.abc import Collection
from dataclasses import dataclass

from flywheel.intake.parcels import Contents, seal
from flywheel.intake.spool import Spool
from flywheel.workspace import Workspace


@dataclass(frozen=True, slots=True)
class SpoolErasure:
    spans: int
    conversation_ids: frozenset[str]  # pseudonyms; a waiting span may be the only one that ties them to the user


def erase_from_spool(workspace: Workspace, pseudonyms: Collection[str]) -> SpoolErasure:
    """Remove these conversations and these users', whether they wait, are set aside or are kept for late spans.

    Call it before erasing from the store: it waits for a drain under way, which then cannot bring them back.
    """
    with Spool(workspace) as spool, workspace.exclusively("drain"), spool.transaction(leave_no_copy=True):
        entries = spool.family(spool.linked_to(pseudonyms))
        ids = [entry.id for entry in entries]
        links = spool.links(ids)
        spool.remove(ids)
        # Spans of these traces may still be on their way, and they need not name the user.
        for link in links:
            if link.kind == "trace":
                spool.add(seal(workspace.key, Contents(), {link}, consent=False), "stored")
    conversations = frozenset(link.pseudonym for link in links if link.kind == "conversation")
    return SpoolErasure(sum(entry.spans for entry in entries), conversations)


def conversations_waiting(workspace: Workspace) -> set[str]:
    """The pseudonyms of the conversations that have spans yet to be stored."""
    with Spool(workspace) as spool, spool.transaction():
        return {link.pseudonym for link in spool.links(spool.waiting(only_files=False)) if link.kind == "conversation"}
