"""Keeping the late spans of erased users and conversations out of the store."""

from collections.abc import Mapping, Sequence

from flywheel.records import Step
from flywheel.store.deletion import conversations_of
from flywheel.store.erasures import add_kept_out, kept_out_among, request_spool_erasure
from flywheel.store.refusals import Standing, Subject, add_refusals
from flywheel.workspace import Workspace


def without_erased(workspace: Workspace, conversations: Mapping[str, Sequence[Step]]) -> list[Sequence[Step]]:
    """Of raw conversations by raw id, those that may be stored. The others must also leave the spool."""
    pseudonym = workspace.key.pseudonym
    owners = {
        raw: {pseudonym("user", user) for user in {step.user_id for step in steps} if user}
        | {pseudonym("conversation", raw)}
        for raw, steps in conversations.items()
    }
    with workspace.store.reading() as connection:
        erased = kept_out_among(connection, set().union(*owners.values()))
    if late := {pseudonym("conversation", raw) for raw in conversations if owners[raw] & erased}:
        with workspace.store.writing() as connection:
            # Anyone can put an erased user's id on a span, so that alone erases nothing that is stored.
            stored = conversations_of(connection, late) - erased
            add_refusals(connection, {Subject("conversation", name): Standing.ANONYMOUS for name in stored})
            add_kept_out(connection, late - stored)
            request_spool_erasure(connection, late)
    return [steps for raw, steps in conversations.items() if not owners[raw] & erased]
