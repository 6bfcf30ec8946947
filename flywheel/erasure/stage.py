"""Erasure and retention. What is to be done is written down first, so that any later call can finish it."""

import json
import secrets
import shutil
from collections.abc import Collection, Mapping
from contextlib import nullcontext, suppress
from datetime import timedelta

from flywheel.access.protection import BACKING_UP, RESTORING
from flywheel.core.clock import now
from flywheel.core.errors import FlywheelError, UnavailableError
from flywheel.core.locks import locked
from flywheel.core.progress import say
from flywheel.erasure.receipts import Receipt, Tally, hand_over, kept_receipt, new_tally, open_tallies
from flywheel.erasure.record import update_record
from flywheel.erasure.subjects import decrypt_ids, encrypt_id, find_subjects
from flywheel.intake import scrubbing
from flywheel.intake.erasure import conversations_waiting, erase_from_spool
from flywheel.intake.rescrubbing import rescrubber_for
from flywheel.privacy.rewriting import Rescrubber
from flywheel.regression.cases import Case, digest
from flywheel.regression.erasure import erase_conversations, find_imported
from flywheel.review import sync
from flywheel.review.reviewer import open_reviewer
from flywheel.store.damage import DamagedError
from flywheel.store.database import Connection
from flywheel.store.deletion import conversations_ended_before, conversations_of, delete_conversations, note_records
from flywheel.store.erasures import (
    Pending,
    add_kept_out,
    clear_pending,
    clear_pending_records,
    pending_count,
    pending_records,
    read_pending,
    request_erasure,
)
from flywheel.store.rescrubbing import rewrite_derived_rows
from flywheel.store.review_tasks import sent_tasks
from flywheel.store.rewriting import rewrite
from flywheel.workspace import Workspace


def erase(
    workspace: Workspace, *, users: Collection[str] = (), conversations: Collection[str] = (), force: bool = False
) -> Receipt:
    """Remove these users and conversations everywhere, and keep their late spans out."""
    own = request(workspace, users=users, conversations=conversations, force=force)
    with workspace.exclusively("erasure"):
        tallies = _finish(workspace)
        if not own.path.exists():
            return kept_receipt(own)
        # With those of the same command, if it was interrupted before.
        return hand_over(tally for tally in tallies if tally.selectors & own.selectors)


def request(workspace: Workspace, *, users: Collection[str], conversations: Collection[str], force: bool) -> Tally:
    if not all(map(str.strip, [*users, *conversations])):
        raise FlywheelError("an id is empty. Give the id that your application uses.")
    pseudonyms = find_subjects(workspace, users, conversations, force=force)
    with workspace.store.writing() as connection:
        request_erasure(connection, pseudonyms, keep_out=True)
        add_kept_out(connection, [encrypt_id(workspace.key, user) for user in users])
        tally = new_tally(workspace, pseudonyms, is_awaited=True)
        tally.note()
    return tally


def search_again(workspace: Workspace, kept_out: Collection[str]) -> None:
    """In a restored backup, which may hold mentions that the workspace did not when these erasures were asked for."""
    found = find_subjects(workspace, decrypt_ids(workspace.key, kept_out), (), force=True)
    found |= find_imported(workspace, kept_out)
    with workspace.store.writing() as connection:
        request_erasure(connection, found, keep_out=True)


def apply_retention(workspace: Workspace, *, for_a_person: bool = False) -> Receipt:
    """Erase the conversations whose last step is too old, by whole days, so that the store is rewritten once a day."""
    if days := workspace.settings.privacy.retention_days:
        cutoff = now().replace(hour=0, minute=0, second=0, microsecond=0) - timedelta(days)
        resumed = conversations_waiting(workspace)
        with workspace.store.writing() as connection:
            request_erasure(connection, conversations_ended_before(connection, cutoff) - resumed, keep_out=False)
    return finish_erasures(workspace, for_a_person=for_a_person)


def finish_erasures(workspace: Workspace, *, for_a_person: bool = False) -> Receipt:
    """Carry out all that waits. A person's receipt also covers each request whose own command was interrupted."""
    with workspace.exclusively("erasure"):
        return hand_over(tally for tally in _finish(workspace, for_a_person) if for_a_person or not tally.is_awaited)


def _finish(workspace: Workspace, is_awaited: bool = False) -> list[Tally]:
    """Every erasure and purge that waits, with one rewrite of the store for all of them."""
    update_record(workspace)
    with suppress(BlockingIOError), locked(workspace.lock_path("backup"), wait=False):
        shutil.rmtree(workspace.home / BACKING_UP, ignore_errors=True)  # of a backup that was killed
    with workspace.store.reading() as connection:
        tallies, has_work, pending = open_tallies(workspace), pending_count(connection), read_pending(connection)
    rest = next((tally for tally in tallies if not tally.selectors), None) or new_tally(workspace)
    rest.is_awaited |= is_awaited
    requests = [tally for tally in tallies if tally.selectors]
    if has_work:
        _finish_in_workspace(workspace, pending, requests, rest)
    _finish_in_review_tool(workspace, requests, rest)
    return [*requests, rest]


def _finish_in_workspace(workspace: Workspace, pending: Pending, requests: list[Tally], rest: Tally) -> None:
    if pending.spool_only:
        rest.note(spans_in_spool={secrets.token_hex(8): erase_from_spool(workspace, pending.spool_only).spans})
    left = set(pending.erasures)
    for tally in (*requests, rest):
        if asked := set(left) if tally is rest else left & tally.selectors:
            covered = _erase_conversations(workspace, asked, tally)
            pending.erasures.update(covered)
            left -= asked | covered
            update_record(workspace)
    if pending.purges:
        _purge_discoveries(workspace, pending.purges - pending.erasures, rest)
    if pending.erasures or pending.purges:
        shutil.rmtree(workspace.home / RESTORING, ignore_errors=True)  # of a restore that was killed
        rewrite(workspace.store)
    if any(pending):
        with workspace.store.writing() as connection:
            clear_pending(connection, pending)


def _erase_conversations(workspace: Workspace, asked: set[str], tally: Tally) -> set[str]:
    """Returns the conversations that the request turned out to cover."""
    with workspace.store.reading() as connection:
        stored = conversations_of(connection, asked)
    spool = erase_from_spool(workspace, asked | stored)
    tally.note(
        spans_in_spool={secrets.token_hex(8): spool.spans}, conversations=dict.fromkeys(spool.conversation_ids, 1)
    )
    # A batch of ingest is waited for. Longer stages start over.
    with (
        workspace.exclusively("chat-rows"),
        workspace.exclusively(scrubbing.LOCK),
        workspace.store.writing() as connection,
    ):
        stored = conversations_of(connection, asked | spool.conversation_ids)
        covered = stored | spool.conversation_ids
        # Once the steps are gone, nothing else ties these conversations to their user.
        request_erasure(connection, covered - asked, keep_out=True)
        if tally.selectors:
            tally.selectors |= covered
        _note_review_records(connection, stored, tally)
        rows, key = delete_conversations(connection, asked | covered), digest(sorted(stored))
        counts = {table: {key: rows[table]} for table in ("steps", "embeddings", "labels")}
        tally.note(conversations=dict.fromkeys(covered, 1), **counts)
        workspace.store.note_erasure()
    erase_conversations(workspace, asked | covered, note=tally.note)
    return covered


def _note_review_records(connection: Connection, conversation_ids: set[str], tally: Tally) -> None:
    others, _ = pending_records(connection)
    note_records(connection, "conversation_id", conversation_ids, is_erased=True)
    own = pending_records(connection)[0] - others
    tally.review_steps |= own
    tally.was_sent_to_review |= bool(sent_tasks(connection, own))


def _purge_discoveries(workspace: Workspace, conversation_ids: set[str], tally: Tally) -> None:
    with workspace.store.writing() as connection:
        rescrubbers = {name: rescrubber_for(workspace, connection, name) for name in conversation_ids}
        for name, rescrubber in rescrubbers.items():
            rewrite_derived_rows(connection, name, rescrubber)
        note_records(connection, "conversation_id", conversation_ids, is_erased=False)
        workspace.store.note_erasure()
    # A case cannot change, so it leaves a tombstone, and the next promotion makes it anew.
    erase_conversations(workspace, conversation_ids, lambda case: _holds_discovery(case, rescrubbers), note=tally.note)


def _holds_discovery(case: Case, rescrubbers: Mapping[str, Rescrubber]) -> bool:
    # Through JSON, so that tuples are lists on both sides.
    frozen = json.loads(json.dumps(case.model_dump(include={"messages", "tools", "expect", "task", "checks"})))
    return bool(rescrubbers[case.conversation_id].json(frozen) != frozen)


def _finish_in_review_tool(workspace: Workspace, requests: list[Tally], rest: Tally) -> None:
    with workspace.store.reading() as connection:
        erased, changed = pending_records(connection)
    try:
        for tally in (*requests, rest):
            if step_ids := set(erased) if tally is rest else erased & tally.review_steps:
                _erase_records(workspace, step_ids, tally)
                erased -= step_ids
        if changed:
            rest.note(review_records={digest(sorted(changed)): sync.refresh(workspace, changed)})
            with workspace.store.writing() as connection:
                clear_pending_records(connection, changed, are_erased=False)
            changed = set()
    except DamagedError:
        raise
    except UnavailableError as error:
        say(str(error))
    for tally in requests:
        tally.review_is_pending = not erased.isdisjoint(tally.review_steps)
    rest.review_is_pending = bool(changed or erased.difference(*(tally.review_steps for tally in requests)))


def _erase_records(workspace: Workspace, step_ids: set[str], tally: Tally) -> None:
    reviewer, key = open_reviewer(workspace), digest(sorted(step_ids))
    with reviewer.running() if tally.was_sent_to_review else nullcontext():
        if tally.was_sent_to_review:
            tally.note(review_records={key: len({r.id for r in reviewer.records() if r.step_id in step_ids})})
        tally.note(review_records={key: reviewer.erase(step_ids)})
    with workspace.store.writing() as connection:
        clear_pending_records(connection, step_ids, are_erased=True)
