"""Erasure and retention. What is to be done is written down first, so that any later call can finish it."""

import json
import shutil
from collections.abc import Collection, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import timedelta

from flywheel.access.protection import BACKING_UP, RESTORING
from flywheel.core.clock import now
from flywheel.core.errors import FlywheelError, UnavailableError
from flywheel.core.progress import say
from flywheel.erasure.record import update_record
from flywheel.erasure.subjects import decrypt_ids, encrypt_id, find_subjects
from flywheel.intake import scrubbing
from flywheel.intake.erasure import conversations_waiting, erase_from_spool
from flywheel.intake.rescrubbing import rescrubber_for
from flywheel.privacy.rewriting import Rescrubber
from flywheel.regression.cases import Case
from flywheel.regression.erasure import Erased, erase_conversations, find_imported
from flywheel.review import sync
from flywheel.review.reviewer import open_reviewer
from flywheel.store.deletion import conversations_ended_before, conversations_of, delete_conversations, note_records
from flywheel.store.erasures import (
    add_kept_out,
    clear_pending,
    clear_pending_records,
    pending_count,
    pending_records,
    read_pending,
    request_erasure,
)
from flywheel.store.rescrubbing import rewrite_derived_rows
from flywheel.store.rewriting import rewrite
from flywheel.workspace import Workspace

# The stages that write rows about steps which they read earlier. Scrubbing is last, as others take it inside theirs.
_WRITING_STAGES = ("label", "draw", "review", "chat-rows", scrubbing.LOCK)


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
    if not all(map(str.strip, [*users, *conversations])):
        raise FlywheelError("an id is empty. Give the id that your application uses.")
    pseudonyms = find_subjects(workspace, users, conversations, force=force)
    with workspace.store.writing() as connection:
        request_erasure(connection, pseudonyms, keep_out=True)
        add_kept_out(connection, [encrypt_id(workspace.key, user) for user in users])


def search_again(workspace: Workspace, kept_out: Collection[str]) -> None:
    """In a restored backup, which may hold mentions that the workspace did not when these erasures were asked for."""
    found = find_subjects(workspace, decrypt_ids(workspace.key, kept_out), (), force=True)
    found |= find_imported(workspace, kept_out)
    with workspace.store.writing() as connection:
        request_erasure(connection, found, keep_out=True)


def apply_retention(workspace: Workspace) -> Receipt:
    """Erase the conversations whose last step is too old, by whole days, so that the store is rewritten once a day."""
    if days := workspace.settings.privacy.retention_days:
        cutoff = now().replace(hour=0, minute=0, second=0, microsecond=0) - timedelta(days)
        resumed = conversations_waiting(workspace)
        with workspace.store.writing() as connection:
            request_erasure(connection, conversations_ended_before(connection, cutoff) - resumed, keep_out=False)
    return finish_erasures(workspace)


def finish_erasures(workspace: Workspace) -> Receipt:
    """Carry out every erasure and purge that waits, with one rewrite of the store for all of them."""
    receipt = Receipt()
    with workspace.exclusively("erasure"):
        update_record(workspace)
        with workspace.store.reading() as connection:
            if not pending_count(connection):
                return receipt
            pending = read_pending(connection)
        if pending.spool_only:
            receipt.spans_in_spool += erase_from_spool(workspace, pending.spool_only).spans
        if pending.erasures:
            pending.erasures.update(_erase_conversations(workspace, pending.erasures, receipt))
            update_record(workspace)
        if pending.purges:
            _purge_discoveries(workspace, pending.purges - pending.erasures, receipt)
        if pending.erasures or pending.purges:
            for leftover in (BACKING_UP, RESTORING):  # of a command that was killed
                shutil.rmtree(workspace.home / leftover, ignore_errors=True)
            rewrite(workspace.store)
        with workspace.store.writing() as connection:
            clear_pending(connection, pending)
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
    receipt.conversations = len(covered)
    receipt.spans_in_spool += spool.spans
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
    _count(receipt, erase_conversations(workspace, conversation_ids, lambda case: _holds_discovery(case, rescrubbers)))


def _holds_discovery(case: Case, rescrubbers: Mapping[str, Rescrubber]) -> bool:
    # Through JSON, so that tuples are lists on both sides.
    frozen = json.loads(json.dumps(case.model_dump(include={"messages", "tools", "expect", "task", "checks"})))
    return bool(rescrubbers[case.conversation_id].json(frozen) != frozen)


def _finish_in_review_tool(workspace: Workspace, receipt: Receipt) -> None:
    with workspace.store.reading() as connection:
        erased, changed = pending_records(connection)
    if erased:
        receipt.review_records += open_reviewer(workspace).erase(erased)
        with workspace.store.writing() as connection:
            clear_pending_records(connection, erased, are_erased=True)
    if changed:
        receipt.review_records += sync.refresh(workspace, changed)
        with workspace.store.writing() as connection:
            clear_pending_records(connection, changed, are_erased=False)


def _count(receipt: Receipt, erased: Erased) -> None:
    receipt.cases += erased.cases
    receipt.replies += erased.replies
