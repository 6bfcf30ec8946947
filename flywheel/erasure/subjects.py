"""From the ids that a person types to the pseudonyms that the store knows."""

from collections.abc import Collection

from flywheel.privacy import kinds
from flywheel.privacy.memory import Memory, form_of
from flywheel.store.database import Connection, given
from flywheel.workspace import Workspace

# A name is not among them, since many people share one.
_NAMES_ONE_PERSON = (kinds.USER_ID, kinds.EMAIL, kinds.PHONE)


def pseudonyms_of(workspace: Workspace, users: Collection[str], conversations: Collection[str]) -> set[str]:
    """An id is the application's own, or the pseudonym that `flywheel export steps` prints."""
    key = workspace.key
    found = {key.pseudonym("user", raw) for raw in users} | {
        key.pseudonym("conversation", raw) for raw in conversations
    }
    with workspace.store.reading() as connection:
        found |= _stored(connection, "user_id", users) | _stored(connection, "conversation_id", conversations)
        query = "SELECT conversation_id, list(digest) FROM remembered_values WHERE list_contains(?, kind) GROUP BY 1"
        remembered = connection.execute(query, [list(_NAMES_ONE_PERSON)]).fetchall() if users else []
    # Many agents attach no user id to their spans, and the customer just says it.
    forms = {form_of(kind, raw) for kind in _NAMES_ONE_PERSON for raw in users}
    for conversation_id, digests in remembered:
        memory = Memory(key, conversation_id)
        if any(memory.digest(form) in digests for form in forms):
            found.add(conversation_id)
    return found


def _stored(connection: Connection, column: str, ids: Collection[str]) -> set[str]:
    with given(connection, "typed", id=list(ids)):
        rows = connection.execute(f"SELECT id FROM typed WHERE id IN (SELECT {column} FROM steps)").fetchall()
    return {found for (found,) in rows}
