"""The list of what must be erased. Asking is one quick write, so a killed erasure is never forgotten."""

from collections.abc import Collection, Mapping, Sequence

from flywheel.erasure.rows import conversations_of
from flywheel.records import Step
from flywheel.store.database import Connection, column, given, now, scalar, to_column
from flywheel.workspace import Workspace


def request_erasure(connection: Connection, pseudonyms: Collection[str], *, keep_out: bool) -> None:
    with given(connection, "asked", pseudonym=list(pseudonyms)):
        connection.execute("INSERT INTO pending_erasures FROM asked EXCEPT FROM pending_erasures")
        if keep_out:
            connection.execute(
                "INSERT INTO kept_out SELECT DISTINCT pseudonym, ? FROM asked ANTI JOIN kept_out USING (pseudonym)",
                [to_column(now())],
            )


def request_erasure_if_stored(workspace: Workspace, conversation_ids: Collection[str]) -> None:
    if conversation_ids:
        with workspace.store.writing() as connection:
            request_erasure(connection, conversations_of(connection, conversation_ids), keep_out=True)


def pending_count(connection: Connection) -> int:
    tables = ("pending_erasures", "pending_purges", "pending_records")
    return sum(scalar(connection, f"SELECT count(*) FROM {table}") for table in tables)


def without_erased(workspace: Workspace, conversations: Mapping[str, Sequence[Step]]) -> list[Sequence[Step]]:
    """Of raw conversations by raw id, those that may be stored. The others are erased again, for the spool has them."""
    pseudonym = workspace.key.pseudonym
    owners = {
        raw: {pseudonym("user", user) for user in {step.user_id for step in steps} if user}
        | {pseudonym("conversation", raw)}
        for raw, steps in conversations.items()
    }
    with workspace.store.reading() as connection, given(connection, "seen", pseudonym=[*set().union(*owners.values())]):
        erased = set(column(connection, "FROM seen SEMI JOIN kept_out USING (pseudonym)"))
    if late := [pseudonym("conversation", raw) for raw in conversations if owners[raw] & erased]:
        with workspace.store.writing() as connection:
            request_erasure(connection, late, keep_out=True)
    return [steps for raw, steps in conversations.items() if not owners[raw] & erased]
