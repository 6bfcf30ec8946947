"""From the ids that a person types to the pseudonyms and selectors of everything that must be erased."""

import os
from collections.abc import Collection

from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from flywheel.access.keys import Key
from flywheel.core.errors import FlywheelError
from flywheel.core.progress import say
from flywheel.erasure.mentions import PHONE_NUMBER, Mention
from flywheel.intake.erasure import conversations_in_spool, find_in_spool
from flywheel.privacy import kinds
from flywheel.privacy.pseudonymising import national_number
from flywheel.privacy.vault import Vault, form_of
from flywheel.regression.erasure import find_imported, find_mentions
from flywheel.store.deletion import conversations_of, stored_ids
from flywheel.store.vaults import digests_by_conversation
from flywheel.workspace import Workspace

MOST_MENTIONS = 20
# A name is not among them, since many people share one.
_NAMES_ONE_PERSON = [kinds.USER_ID, kinds.EMAIL, kinds.PHONE]
_ENCRYPTED, _NONCE_BYTES = "encrypted:", 12


def find_subjects(
    workspace: Workspace, users: Collection[str], conversations: Collection[str], *, force: bool
) -> set[str]:
    pseudonyms = _pseudonyms_of(workspace, users, conversations)
    with workspace.store.reading() as connection:
        own = pseudonyms | conversations_of(connection, pseudonyms)
    for number, user in enumerate(users, start=1):
        mention = Mention(user)
        # The spool before the store, so that a conversation which moves meanwhile is seen.
        waiting = find_in_spool(workspace, mention.is_in)
        stored = _conversations_that_mention(workspace, user)
        own |= conversations_in_spool(workspace, pseudonyms)
        written = find_mentions(workspace, mention.is_in)
        others = len(stored - own) + sum(found.isdisjoint(own | stored) for found in waiting) + written.conversations
        if others > MOST_MENTIONS and not force:
            raise FlywheelError(
                f"--user number {number} occurs in the text of {others:,} conversations or imported cases that are "
                "not marked as that user's, so it may be a shared address, such as your own. Nothing was erased. "
                "To erase them all, add --force."
            )
        if mention.is_in_longer_address:
            say(
                f"--user number {number} is also part of a longer address, such as anna-ADDRESS, in the spool, an "
                "imported case or a reply. That may be someone else's, so it stays. To erase it, give it in full."
            )
        pseudonyms = pseudonyms.union(stored, written.selectors, *waiting)
    return pseudonyms | find_imported(workspace, own | pseudonyms)


def encrypt_id(key: Key, user: str) -> str:
    """For a restore to search with. A hash would not do, since each conversation's vault has a hash key of its own."""
    nonce = os.urandom(_NONCE_BYTES)
    return _ENCRYPTED + (nonce + _cipher(key).encrypt(nonce, user.encode(errors="surrogatepass"), None)).hex()


def decrypt_ids(key: Key, kept_out: Collection[str]) -> set[str]:
    encrypted = [bytes.fromhex(text.removeprefix(_ENCRYPTED)) for text in kept_out if text.startswith(_ENCRYPTED)]
    ids = (_cipher(key).decrypt(data[:_NONCE_BYTES], data[_NONCE_BYTES:], None) for data in encrypted)
    return {user.decode(errors="surrogatepass") for user in ids}


def _cipher(key: Key) -> AESGCM:
    return AESGCM(key.derive("erased ids"))


def _pseudonyms_of(workspace: Workspace, users: Collection[str], conversations: Collection[str]) -> set[str]:
    """An id is the application's own, or the pseudonym that `flywheel export steps` prints."""
    found = {workspace.key.pseudonym("user", raw) for raw in users}
    # A trace that names no conversation is one, and the spool knows it only as a trace.
    found |= {workspace.key.pseudonym(kind, raw) for raw in conversations for kind in ("conversation", "trace")}
    with workspace.store.reading() as connection:
        found |= stored_ids(connection, "user_id", users)
        return found | stored_ids(connection, "conversation_id", conversations)


def _conversations_that_mention(workspace: Workspace, user: str) -> set[str]:
    """Many agents attach no user id to their spans, and the customer just says it. The vault has its keyed hash."""
    user = user.strip()
    forms = {form_of(kind, user) for kind in _NAMES_ONE_PERSON}
    if PHONE_NUMBER.fullmatch(user):
        forms.add(form_of(kinds.PHONE, national_number(user, user.startswith("+"))))
    with workspace.store.reading() as connection:
        stored = digests_by_conversation(connection, _NAMES_ONE_PERSON)
    return {
        conversation_id
        for conversation_id, digests in stored.items()
        if not set(digests).isdisjoint(map(Vault(workspace.key, conversation_id).digest, forms))
    }
