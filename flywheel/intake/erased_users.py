"""Keeping the late spans of erased users and conversations out of the store."""

from collections.abc import Mapping, Sequence

from flywheel.records import Step
from flywheel.store.deletion import conversations_of
from flywheel.store.erasures import kept_out_among, request_erasure
from flywheel.store.refusals import Standing, Subject, add_refusals
from flywheel.workspace import Workspace


def without_erased(workspace: Workspace, conversations: Mapping[str, Sequence[Step]]) -> list[Sequence[Step]]:
    """Of raw conversations by raw id, those that may be stored. The others are erased again, for the spool has them."""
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
            request_erasure(connection, late - stored, keep_out=True)
    return [steps for raw, steps in conversations.items() if not owners[raw] & erased]
