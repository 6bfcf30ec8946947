"""Keeping refusals in the store, and taking what they cover out of the spans that are about to be stored."""

import math
from collections import defaultdict
from collections.abc import Collection

from flywheel.access.keys import Key
from flywheel.core.identity import identity_of
from flywheel.intake.chunks import Contents
from flywheel.intake.consent import KnownRefusals, Ruling
from flywheel.intake.groups import Group
from flywheel.intake.links import links_and_consent, refusals_of_steps
from flywheel.intake.stubs import is_stub, outline, place_of, standing_of
from flywheel.records import Step
from flywheel.spans.copies import possible_ids
from flywheel.spans.records import Span
from flywheel.store.erasures import anonymous_refusal_count, honour_refusals
from flywheel.store.refusals import (
    Refusals,
    Standing,
    Subject,
    add_refusals,
    confirm_anonymous,
    first_refused,
    has_refusals,
    raise_to,
    read_refusals,
    refused_steps,
)
from flywheel.store.spool import Spool
from flywheel.workspace import Workspace


def keep_refusals(workspace: Workspace, refusals: Refusals) -> None:
    if refusals:
        with workspace.store.writing() as connection:
            add_refusals(connection, refusals)


def collect_refusals(workspace: Workspace, spool: Spool) -> None:
    """From the spool, where receivers leave them. They need not wait for their conversations to go idle."""
    with spool.transaction():
        refusals, empty_chunks = spool.refusals()
    if refusals or empty_chunks:
        keep_refusals(workspace, refusals)
        with spool.transaction(leave_no_copy=True):
            spool.forget_refusals(refusals)
            spool.remove(empty_chunks)


def request_erasures(workspace: Workspace) -> tuple[int, int]:
    """For confirmed refusals. Returns how many stored conversations have one, and how many only an anonymous one."""
    with workspace.store.reading() as connection:
        if not has_refusals(connection):
            return 0, 0
        due, anonymous = refused_steps(connection, Standing.CONFIRMED), anonymous_refusal_count(connection)
    if due:
        with workspace.store.writing() as connection:
            honour_refusals(connection)
    return len(set(due.values())), anonymous


def confirm_refusals(workspace: Workspace) -> None:
    """The owner vouches for the anonymous refusals so far."""
    with workspace.open_spool() as spool:
        collect_refusals(workspace, spool)
    with workspace.store.writing() as connection:
        confirm_anonymous(connection)
        honour_refusals(connection)


class Screening:
    """Applies refusals to one batch of groups."""

    def __init__(self, workspace: Workspace, spool: Spool) -> None:
        self._workspace, self._spool, self._key = workspace, spool, workspace.key
        self._has_any = False

    def screen(self, groups: list[Group]) -> None:
        """Take out of each group the records that may not be stored."""
        names = [
            {link.pseudonym for link in group.links if link.kind in ("conversation", "trace")}
            | {self._key.pseudonym("conversation", trace) for trace in group.traces}
            for group in groups
        ]
        stored = self._read(set().union(*names))
        hit = {subject.pseudonym for subject in stored}
        affected = [
            group
            for group, own in zip(groups, names, strict=True)
            if not own.isdisjoint(hit) or any(map(is_stub, group.contents.spans))
        ]
        if not affected:
            return
        with self._workspace.store.reading() as connection:
            known = KnownRefusals(stored, first_refused(connection, hit))
        found: Refusals = {}
        for group in affected:
            self._screen(group, known, found)
        keep_refusals(self._workspace, {one: level for one, level in found.items() if level > stored.get(one, 0)})
        if found:
            self._has_any = True
            self._drop_set_aside([one for one, level in (stored | found).items() if level > Standing.DOUBTFUL])

    def without_copies(self, groups: list[Group], conversations: list[list[Step]]) -> list[list[Step]] | None:
        """Without a second instrumentor's copies of refused steps. None if their traces must be screened again."""
        if not self._has_any:
            return conversations
        pseudonym = self._key.pseudonym
        refused = self._read([link.pseudonym for group in groups for link in group.step_links])
        if not refused:
            return conversations
        consenting = {one.trace_id for group in groups for one in group.contents.spans if identity_of(one).consent}
        copies = {
            step.id: step
            for steps in conversations
            for step in steps
            for name in possible_ids(step)
            if refused.get(Subject("step", pseudonym("step", name)), 0) > (step.trace_id in consenting)
        }
        unnamed = {
            Subject("unnamed", pseudonym("conversation", step.conversation_id)): Standing.DOUBTFUL
            for step in copies.values()
            if step.conversation_id == step.trace_id
        }
        if unnamed.keys() - refused.keys():
            keep_refusals(self._workspace, unnamed)
            return None
        for group in groups:
            if any(step.trace_id in group.traces for step in copies.values()):
                group.links = {link for link in group.links if link.kind != "step"}
        return [kept for steps in conversations if (kept := [step for step in steps if step.id not in copies])]

    def _read(self, pseudonyms: Collection[str]) -> Refusals:
        with self._workspace.store.reading() as connection:
            self._has_any = has_refusals(connection)
            return read_refusals(connection, pseudonyms) if self._has_any else {}

    def _screen(self, group: Group, known: KnownRefusals, found: Refusals) -> None:
        contents = group.contents
        withheld = _rule(self._key, group, known, found)
        if not withheld:
            return
        parts: dict[Standing | None, Contents] = defaultdict(Contents)
        for span in contents.spans:
            parts[withheld.get((span.trace_id, span.span_id))].spans.append(span)
            group.withheld += (span.trace_id, span.span_id) in withheld and group.is_new(span) and not is_stub(span)
            group.not_understood += standing_of(span) is Standing.DOUBTFUL
        for log in contents.logs:
            parts[withheld.get((log.trace_id, place_of(log)))].logs.append(log)
        rest = parts.pop(None, Contents())
        for standing, part in parts.items():
            for subject in refusals_of_steps(self._key, part):
                raise_to(found, subject, standing or Standing.DOUBTFUL)
        contents.spans, contents.logs = rest.spans, rest.logs
        # With no links to its earlier steps, those that are withheld are not taken for outdated and deleted.
        group.links, group.consent = links_and_consent(self._key, contents.records)
        group.is_screened = True

    def _drop_set_aside(self, refused: list[Subject]) -> None:
        with self._spool.transaction(leave_no_copy=True):
            for entry in self._spool.entries(self._spool.linked_to([subject.pseudonym for subject in refused])):
                if entry.state == "aside":
                    links = self._spool.links([entry.id])
                    users = [link.pseudonym for link in links if link.kind == "user"]
                    covered = {one.pseudonym for one in refused if not any(map(one.is_anothers, users))}
                    named = {link.pseudonym for link in links if link.kind == "conversation"}
                    if named <= covered and any(link.pseudonym in covered for link in links):
                        self._spool.remove([entry.id])


def _rule(key: Key, group: Group, known: KnownRefusals, found: Refusals) -> dict[tuple[str, str], Standing]:
    traces: dict[str, dict[str, Span]] = defaultdict(dict)
    for span in [*map(outline, group.contents.logs), *group.contents.spans]:
        traces[span.trace_id][span.span_id] = span
    arrivals = {entry.trace: entry.since for entry in reversed(group.new_entries)}
    # The traces with a refusal go first, and twice, since it holds for the conversation's other traces too.
    refusing = [trace for trace, spans in traces.items() if any(map(is_stub, spans.values()))]
    withheld: dict[tuple[str, str], Standing] = {}
    for trace in [*refusing, *traces] if len(traces) > 1 else traces:
        arrived = arrivals.get(key.pseudonym("trace", trace), math.inf)
        ruling = Ruling(key, list(traces[trace].values()), known, arrived)
        withheld |= {(trace, place): standing for place, standing in ruling.withheld.items()}
        for subject, standing in ruling.found.items():
            raise_to(found, subject, standing)
    return withheld
