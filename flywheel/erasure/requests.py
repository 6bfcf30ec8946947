"""The list of what must be erased. Asking is one quick write, so a killed erasure is never forgotten."""

from collections.abc import Collection, Mapping, Sequence

from flywheel.core.clock import now
from flywheel.erasure.rows import delete_conversations, note_records
from flywheel.records import Step
from flywheel.store.database import Connection, column, given, insert_rows, scalar, to_column
from flywheel.store.refusals import Standing, Subject, add_refusals, refused_steps
from flywheel.store.steps import delete_steps
from flywheel.workspace import Workspace


def request_erasure(connection: Connection, pseudonyms: Collection[str], *, keep_out: bool) -> None:
    with given(connection, "asked", pseudonym=list(pseudonyms)):
        connection.execute("INSERT INTO pending_erasures FROM asked EXCEPT FROM pending_erasures")
        if keep_out:
            connection.execute(
                "INSERT INTO kept_out SELECT DISTINCT pseudonym, ? FROM asked ANTI JOIN kept_out USING (pseudonym)",
                [to_column(now())],
            )


def honour_refusals(connection: Connection) -> None:
    """Ask for the erasure of whatever is stored against a confirmed refusal."""
    refused = refused_steps(connection, Standing.CONFIRMED)
    if not refused:
        return
    with given(connection, "refused", step_id=list(refused), conversation_id=list(refused.values())):
        query = """SELECT DISTINCT conversation_id FROM steps
                   SEMI JOIN refused USING (conversation_id) ANTI JOIN refused USING (step_id)"""
        shared = set(column(connection, query))
    request_erasure(connection, set(refused.values()) - shared, keep_out=True)
    # A trace of several users that names no conversation is stored as one, and the others' steps stay.
    if own := [step for step, conversation in refused.items() if conversation in shared]:
        note_records(connection, "step_id", own, is_erased=True)
        delete_steps(connection, own)
        delete_conversations(connection, [])  # takes the rows about steps that are gone
        purges = [{"conversation_id": name, "noticed_at": to_column(now())} for name in shared]
        insert_rows(connection, "pending_purges", purges)


def anonymous_refusal_count(connection: Connection) -> int:
    """Of stored conversations, which `flywheel erase --refused` would erase."""
    refused = refused_steps(connection, Standing.ANONYMOUS)
    confirmed = refused_steps(connection, Standing.CONFIRMED) if refused else {}
    return len({conversation for step, conversation in refused.items() if step not in confirmed})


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
            # Anyone can put an erased user's id on a span, so that alone erases no other user's conversation.
            with given(connection, "late", conversation_id=late):
                query = """SELECT DISTINCT conversation_id FROM steps SEMI JOIN late USING (conversation_id)
                           WHERE user_id NOT IN (SELECT pseudonym FROM kept_out)"""
                of_others = set(column(connection, query)) - erased
            add_refusals(connection, {Subject("conversation", name): Standing.ANONYMOUS for name in of_others})
            request_erasure(connection, set(late) - of_others, keep_out=True)
    return [steps for raw, steps in conversations.items() if not owners[raw] & erased]
