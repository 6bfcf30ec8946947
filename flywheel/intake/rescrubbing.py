"""Late discoveries: identifiers that scrubbing recognises only after earlier turns were stored with them."""

from collections.abc import Mapping, Sequence

from flywheel.privacy.rewriting import Rescrubber
from flywheel.privacy.vault import Entry, Vault
from flywheel.records import Step
from flywheel.store.database import Connection
from flywheel.store.erasures import request_purges
from flywheel.store.rescrubbing import at_stored_positions, rewrite_evidence, rewrite_judgements, rewrite_labels
from flywheel.store.steps import read_conversations
from flywheel.store.vaults import add_vault_entries, read_vaults
from flywheel.workspace import Workspace


def rescrubber_for(workspace: Workspace, connection: Connection, conversation_id: str) -> Rescrubber:
    """What applies a stored conversation's discoveries to copies of its steps, labels, text or JSON."""
    entries = read_vaults(connection, [conversation_id]).get(conversation_id, [])
    stored = read_conversations(connection, [conversation_id]).get(conversation_id, [])
    return Rescrubber(Vault(workspace.key, conversation_id, entries), stored, workspace.settings.privacy.fields)


def add_discoveries(
    workspace: Workspace, connection: Connection, discoveries: Mapping[str, Sequence[Entry]]
) -> list[Step]:
    """Add them to the vaults and replace them in stored labels. Returns the steps that must be written again."""
    if not any(discoveries.values()):
        return []
    add_vault_entries(connection, discoveries)
    stored = read_conversations(connection, [name for name, entries in discoveries.items() if entries])
    vaults = read_vaults(connection, stored)
    changed: list[Step] = []
    for conversation_id, steps in stored.items():
        vault = Vault(workspace.key, conversation_id, vaults[conversation_id])
        rescrubber = Rescrubber(vault, steps, workspace.settings.privacy.fields)
        new = [after for before, after in zip(steps, rescrubber.steps(steps), strict=True) if after != before]
        has_changed_labels = rewrite_labels(connection, conversation_id, rescrubber)
        if new or has_changed_labels:
            request_purges(connection, [conversation_id])
        if new:
            rewrite_evidence(connection, conversation_id, rescrubber)
            rewrite_judgements(connection, conversation_id, rescrubber)
            changed += at_stored_positions(connection, conversation_id, new)
    return changed
