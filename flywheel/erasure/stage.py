"""Erasure and retention. What is to be done is written down first, so that any later call can finish it."""

import shutil
from collections.abc import Collection
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import timedelta

from flywheel.access.protection import BACKING_UP, RESTORING
from flywheel.core.clock import now
from flywheel.core.errors import FlywheelError, UnavailableError
from flywheel.core.progress import say
from flywheel.erasure.discoveries import holds_discovery, rewrite_derived_rows
from flywheel.erasure.mentions import Mention
from flywheel.erasure.record import update_record
from flywheel.erasure.subjects import conversations_that_mention, pseudonyms_of
from flywheel.intake import scrubbing as storing
from flywheel.intake.erasure import conversations_in_spool, conversations_waiting, erase_from_spool, find_in_spool
from flywheel.intake.rescrubbing import rescrubber_for
from flywheel.regression.erasure import Erased, erase_conversations, find_imported, find_mentions
from flywheel.review import sync
from flywheel.review.reviewer import open_reviewer
from flywheel.store.database import column, given, scalar, to_column
from flywheel.store.deletion import conversations_of, delete_conversations, note_records
from flywheel.store.erasures import pending_count, request_erasure
from flywheel.store.rewriting import rewrite
from flywheel.workspace import Workspace

# The stages that write rows about steps which they read earlier. Scrubbing is last, as others take it inside theirs.
_WRITING_STAGES = ("label", "draw", "review", "chat-rows", storing.LOCK)

MOST_MENTIONS = 20


@dataclass
class Receipt:
    conversations: int = 0
    steps: int = 0
    spans_in_spool: int = 0
    embeddings: int = 0
    labels: int = 0
    cases: int = 0
    replies: int = 0
    review_records: int = 0
    review_is_pending: bool = False  # the review tool was down, and a later erasure finishes there


def erase(
    workspace: Workspace, *, users: Collection[str] = (), conversations: Collection[str] = (), force: bool = False
) -> Receipt:
    """Remove these users and conversations everywhere, and keep their late spans out."""
    request(workspace, users=users, conversations=conversations, force=force)
    return finish_erasures(workspace)


def request(workspace: Workspace, *, users: Collection[str], conversations: Collection[str], force: bool) -> None:
    """Write down pseudonyms and hashes for everything that these ids lead to. The ids themselves are never kept."""
    if not all(map(str.strip, [*users, *conversations])):
        raise FlywheelError("an id is empty. Give the id that your application uses.")
    pseudonyms = pseudonyms_of(workspace, users, conversations)
    with workspace.store.reading() as connection:
        own = pseudonyms | conversations_of(connection, pseudonyms)
    for number, user in enumerate(users, start=1):
        is_mentioned_in = Mention(user).is_in
        # The spool before the store, so that a conversation which moves meanwhile is seen.
        waiting = find_in_spool(workspace, is_mentioned_in)
        stored = conversations_that_mention(workspace, user)
        own |= conversations_in_spool(workspace, pseudonyms)
        written = find_mentions(workspace, is_mentioned_in)
        others = len(stored - own) + sum(found.isdisjoint(own | stored) for found in waiting) + written.conversations
        if others > MOST_MENTIONS and not force:
            raise FlywheelError(
                f"--user number {number} occurs in the text of {others:,} conversations or imported cases that are "
                "not marked as that user's, so it may be a shared address, such as your own. Nothing was erased. "
                "To erase them all, add --force."
            )
        pseudonyms = pseudonyms.union(stored, written.selectors, *waiting)
    pseudonyms |= find_imported(workspace, own | pseudonyms)
    with workspace.store.writing() as connection:
        request_erasure(connection, pseudonyms, keep_out=True)


def apply_retention(workspace: Workspace) -> Receipt:
    """Erase the conversations whose last step is too old, by whole days, so that the store is rewritten once a day."""
    if days := workspace.settings.privacy.retention_days:
        cutoff = now().replace(hour=0, minute=0, second=0, microsecond=0) - timedelta(days)
        resumed = conversations_waiting(workspace)
        with workspace.store.writing() as connection:
            query = "SELECT conversation_id FROM steps GROUP BY 1 HAVING max(time) < ?"
            request_erasure(connection, set(column(connection, query, [to_column(cutoff)])) - resumed, keep_out=False)
    return finish_erasures(workspace)


def finish_erasures(workspace: Workspace) -> Receipt:
    """Carry out every erasure and purge that waits, with one rewrite of the store for all of them."""
    receipt = Receipt()
    with workspace.exclusively("erasure"):
        update_record(workspace)
        with workspace.store.reading() as connection:
            if not pending_count(connection):
                return receipt
            asked = set(column(connection, "FROM pending_erasures"))
            purged = set(column(connection, "SELECT conversation_id FROM pending_purges"))
            noticed_by = scalar(connection, "SELECT max(noticed_at) FROM pending_purges")
        if asked:
            asked |= _erase_conversations(workspace, asked, receipt)
            update_record(workspace)
        if purged:
            _purge_discoveries(workspace, purged - asked, receipt)
        if asked or purged:
            for leftover in (BACKING_UP, RESTORING):  # of a command that was killed
                shutil.rmtree(workspace.home / leftover, ignore_errors=True)
            rewrite(workspace.store)
            with workspace.store.writing() as connection, given(connection, "done", pseudonym=list(asked)):
                connection.execute("DELETE FROM pending_erasures WHERE pseudonym IN (FROM done)")
                connection.execute("DELETE FROM pending_purges WHERE noticed_at <= ?", [noticed_by])
        try:
            _finish_in_review_tool(workspace, receipt)
        except UnavailableError as error:
            say(str(error))
            receipt.review_is_pending = True
    return receipt


def _erase_conversations(workspace: Workspace, asked: set[str], receipt: Receipt) -> set[str]:
    """Returns the conversations that the request turned out to cover."""
    with workspace.store.reading() as connection:
        stored = conversations_of(connection, asked)
    spool = erase_from_spool(workspace, asked | stored)
    with ExitStack() as stages:
        for stage in _WRITING_STAGES:
            stages.enter_context(workspace.exclusively(stage))
        with workspace.store.writing() as connection:
            stored = conversations_of(connection, asked | spool.conversation_ids)
            covered = stored | spool.conversation_ids
            # Once the steps are gone, nothing else ties these conversations to their user.
            request_erasure(connection, covered - asked, keep_out=True)
            note_records(connection, "conversation_id", stored, is_erased=True)
            rows = delete_conversations(connection, asked | covered)
    receipt.conversations, receipt.spans_in_spool = len(covered), spool.spans
    receipt.steps, receipt.embeddings, receipt.labels = rows["steps"], rows["embeddings"], rows["labels"]
    _count(receipt, erase_conversations(workspace, asked | covered))
    return covered


def _purge_discoveries(workspace: Workspace, conversation_ids: set[str], receipt: Receipt) -> None:
    with workspace.exclusively("label"), workspace.store.writing() as connection:
        rescrubbers = {name: rescrubber_for(workspace, connection, name) for name in conversation_ids}
        for name, rescrubber in rescrubbers.items():
            rewrite_derived_rows(connection, name, rescrubber)
        note_records(connection, "conversation_id", conversation_ids, is_erased=False)
    # A case cannot change, so it leaves a tombstone, and the next promotion makes it anew.
    _count(receipt, erase_conversations(workspace, conversation_ids, lambda case: holds_discovery(case, rescrubbers)))


def _finish_in_review_tool(workspace: Workspace, receipt: Receipt) -> None:
    with workspace.store.reading() as connection:
        erased = set(column(connection, "SELECT step FROM pending_records WHERE is_erased"))
        changed = set(column(connection, "SELECT step FROM pending_records")) - erased
    if erased:
        receipt.review_records += open_reviewer(workspace).erase(erased)
        _cross_off(workspace, erased, "true")
    if changed:
        receipt.review_records += sync.refresh(workspace, changed)
        _cross_off(workspace, changed, "NOT is_erased")


def _cross_off(workspace: Workspace, step_ids: set[str], condition: str) -> None:
    with workspace.store.writing() as connection, given(connection, "done", step=list(step_ids)):
        connection.execute(f"DELETE FROM pending_records WHERE step IN (FROM done) AND {condition}")


def _count(receipt: Receipt, erased: Erased) -> None:
    receipt.cases += erased.cases
    receipt.replies += erased.replies
