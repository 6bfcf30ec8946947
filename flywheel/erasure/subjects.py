"""From the ids that a person types to the pseudonyms that the store knows."""

from collections.abc import Collection

from flywheel.erasure.mentions import PHONE_NUMBER
from flywheel.privacy import kinds
from flywheel.privacy.pseudonymising import national_number
from flywheel.privacy.vault import Memory, form_of
from flywheel.store.database import Connection, column, given
from flywheel.workspace import Workspace

# A name is not among them, since many people share one.
_NAMES_ONE_PERSON = [kinds.USER_ID, kinds.EMAIL, kinds.PHONE]


def pseudonyms_of(workspace: Workspace, users: Collection[str], conversations: Collection[str]) -> set[str]:
    """An id is the application's own, or the pseudonym that `flywheel export steps` prints."""
    found = {workspace.key.pseudonym("user", raw) for raw in users}
    # A trace that names no conversation is one, and the spool knows it only as a trace.
    found |= {workspace.key.pseudonym(kind, raw) for raw in conversations for kind in ("conversation", "trace")}
    with workspace.store.reading() as connection:
        return found | _stored(connection, "user_id", users) | _stored(connection, "conversation_id", conversations)


def conversations_that_mention(workspace: Workspace, user: str) -> set[str]:
    """Many agents attach no user id to their spans, and the customer just says it. Scrubbing kept its keyed hash."""
    user = user.strip()
    forms = {form_of(kind, user) for kind in _NAMES_ONE_PERSON}
    if PHONE_NUMBER.fullmatch(user):
        forms.add(form_of(kinds.PHONE, national_number(user, user.startswith("+"))))
    with workspace.store.reading() as connection:
        query = "SELECT conversation_id, list(digest) FROM remembered_values WHERE list_contains(?, kind) GROUP BY 1"
        remembered = connection.execute(query, [_NAMES_ONE_PERSON]).fetchall()
    return {
        conversation_id
        for conversation_id, digests in remembered
        if not set(digests).isdisjoint(map(Memory(workspace.key, conversation_id).digest, forms))
    }


def _stored(connection: Connection, field: str, ids: Collection[str]) -> set[str]:
    with given(connection, "typed", id=list(ids)):
        return set(column(connection, f"SELECT id FROM typed WHERE id IN (SELECT {field} FROM steps)"))
