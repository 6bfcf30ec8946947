"""Finding a person in the spool, and removing them from it."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import cache
from itertools import starmap
from typing import Any

from flywheel.access.keys import Key
from flywheel.core.errors import FlywheelError
from flywheel.core.identity import identity_of
from flywheel.core.progress import progress
from flywheel.intake.chunks import Contents, seal, unseal
from flywheel.intake.stubs import is_stub, standing_of, stub_of
from flywheel.spans.folding import Pool, stretches, text_of_stretch, unfolded
from flywheel.spans.records import LogRecord, Span
from flywheel.store.spool import Entry, Spool
from flywheel.workspace import Workspace

Record = Span | LogRecord


@dataclass(frozen=True, slots=True)
class SpoolErasure:
    spans: int
    conversation_ids: frozenset[str]  # pseudonyms; a waiting span may be the only one that ties them to the user


class _Group:
    """Chunks that belong together. A batch job's trace puts several people's conversations in one."""

    def __init__(self, spool: Spool, key: Key, entries: list[Entry]) -> None:
        self.key = key
        opened = _opened(key, spool.bodies([entry.id for entry in entries]))
        self.parts = {entry: opened.get(entry.id, Contents()) for entry in entries}
        self.links = spool.links([entry.id for entry in entries])
        self.records = [record for contents in self.parts.values() for record in contents.records]
        self._spans = {(span.trace_id, span.span_id): span for part in self.parts.values() for span in part.spans}
        self._named_in: dict[str, set[str]] = defaultdict(set)
        for record in self.records:
            if record.trace_id and (name := identity_of(record).conversation_id):
                self._named_in[record.trace_id].add(name)

    def with_ancestors(self, record: Record) -> Iterator[Record]:
        """The record, and the spans that it lies within."""
        yield record
        seen, parent = set(), record.parent_id if isinstance(record, Span) else record.span_id
        while parent not in seen and (span := self._spans.get((record.trace_id, parent))):
            seen.add(parent)
            yield span
            parent = span.parent_id

    def owner(self, record: Record) -> str | None:
        """The pseudonym of its conversation, if it or its trace tells."""
        name = next(filter(None, (identity_of(item).conversation_id for item in self.with_ancestors(record))), None)
        if name is None and len(self._named_in[record.trace_id]) == 1:
            [name] = self._named_in[record.trace_id]
        return name and self.key.pseudonym("conversation", name)

    def selectors(self, record: Record) -> set[str]:
        """The pseudonyms that reach this record and no other conversation."""
        if owner := self.owner(record):
            return {owner}
        # A trace that names no conversation is one.
        kinds = ["trace"] if self._named_in[record.trace_id] else ["trace", "conversation"]
        return {self.key.pseudonym(kind, record.trace_id) for kind in kinds}

    def covered_by(self, pseudonyms: Collection[str]) -> set[str]:
        """These pseudonyms, and the selectors of these users' records."""
        covered = set(pseudonyms)
        for record in self.records:
            users = filter(None, (identity_of(item).user_id for item in self.with_ancestors(record)))
            if (user := next(users, None)) and self.key.pseudonym("user", user) in covered:
                covered |= self.selectors(record)
        return covered


class _Search:
    """Reads each distinct stretch of a long run once, and not once for each span that repeats it."""

    def __init__(self, is_mentioned_in: Callable[[Any], bool]) -> None:
        self._is_mentioned_in = is_mentioned_in
        self._in_stretch = cache(lambda *stretch: is_mentioned_in(text_of_stretch(*stretch)))

    def may_mention(self, record: Record) -> bool:
        return self._shows(record) or any(starmap(self._in_stretch, stretches(record)))

    def mentions(self, record: Record) -> bool:
        if not record.bulk:
            return self._shows(record)
        return self.may_mention(record) and self._shows(unfolded(record))

    def _shows(self, record: Record) -> bool:
        if isinstance(record, LogRecord):
            return self._is_mentioned_in([record.attributes, record.body])
        return self._is_mentioned_in(
            [record.attributes, record.name, record.status_message, *map(asdict, record.events)]
        )


def find_in_spool(workspace: Workspace, is_mentioned_in: Callable[[Any], bool]) -> set[frozenset[str]]:
    """The pseudonyms of each conversation that mentions someone, in spans that wait, are set aside or are kept."""
    found: set[frozenset[str]] = set()
    with workspace.open_spool() as spool, workspace.exclusively("drain"):
        of_trace: dict[str | int, list[int]] = defaultdict(list)
        with spool.transaction():
            for entry in spool.entries(spool.ids()):
                of_trace[entry.trace or entry.id].append(entry.id)
        hits = set()
        for ids in progress("Searching the spool", "traces", list(of_trace.values())):
            with spool.transaction():  # one each, so that the receiver carries on
                bodies = spool.bodies(ids)
            search = _Search(is_mentioned_in)
            parts = _opened(workspace.key, bodies)
            hits |= {number for number, part in parts.items() if any(map(search.may_mention, part.records))}
        with spool.transaction():
            for group in _groups(workspace, spool, hits):
                search = _Search(is_mentioned_in)
                for record in group.records:
                    if (selectors := frozenset(group.selectors(record))) not in found and search.mentions(record):
                        found.add(selectors)
    return found


def erase_from_spool(workspace: Workspace, pseudonyms: Collection[str]) -> SpoolErasure:
    """Remove these conversations and these users', whether they wait, are set aside or are kept for late spans.

    Call it before erasing from the store: it waits for a drain under way, which then cannot bring them back.
    """
    spans, conversations = 0, set[str]()
    with workspace.open_spool() as spool, workspace.exclusively("drain"), spool.transaction(leave_no_copy=True):
        for group in _groups(workspace, spool, spool.linked_to(pseudonyms)):
            covered = group.covered_by(pseudonyms)
            linked = {link.pseudonym for link in group.links if link.kind == "conversation"}
            nameless = {group.key.pseudonym("conversation", record.trace_id) for record in group.records}
            others = (linked | set(filter(None, map(group.owner, group.records)))) - nameless - covered
            # A chunk that could not be read tells only by its links that its one conversation is the user's.
            if others and (group.records or len(linked) > 1):
                spans += _remove_from_shared(spool, group, covered)
                conversations |= covered & (linked | nameless)
            else:
                spans += _remove_whole(spool, group)
                conversations |= linked | (covered & nameless)
    return SpoolErasure(spans, frozenset(conversations))


def _remove_whole(spool: Spool, group: _Group) -> int:
    spool.remove([entry.id for entry in group.parts])
    # Spans of these traces may still be on their way, and they need not name the user.
    for link in group.links:
        if link.kind == "trace":
            spool.add(seal(group.key, Contents(), {link}, consent=False), "stored")
    return sum(entry.spans for entry in group.parts)


def _remove_from_shared(spool: Spool, group: _Group, covered: set[str]) -> int:
    """In a trace that they share, what is nobody's goes too. A span that encloses the others' stays, without text."""
    touched = {record.trace_id for record in group.records if group.selectors(record) & covered}
    kept = [
        record
        for record in group.records
        if (owner not in covered if (owner := group.owner(record)) else record.trace_id not in touched)
    ]
    whole, enclosing = set(map(id, kept)), {id(span) for record in kept for span in group.with_ancestors(record)}
    removed, rewritten = 0, {}
    for entry, part in group.parts.items():
        spans = [span if id(span) in whole else _blank(span) for span in part.spans if id(span) in enclosing]
        left = replace(part, spans=spans, logs=[log for log in part.logs if id(log) in whole])
        if left != part:
            removed += len(part.spans) - len(spans)
            rewritten[entry.id] = seal(group.key, left, set(), entry.consent, entry.trace)
    spool.replace_bodies(rewritten)
    return removed


def _blank(span: Span) -> Span:
    """Consent and sampling are numbers or flags, which the spans within it still need."""
    if is_stub(span):  # its refusal still covers them
        return stub_of(replace(span, attributes={}), standing_of(span))
    attributes = {name: value for name, value in span.attributes.items() if isinstance(value, bool | float)}
    return replace(span, name="", attributes=attributes, events=[], status_message="", bulk=())


def _groups(workspace: Workspace, spool: Spool, ids: Iterable[int]) -> Iterator[_Group]:
    seen: set[int] = set()
    for number in sorted(ids):
        if number not in seen and (entries := spool.connected([number])):
            seen.update(entry.id for entry in entries)
            yield _Group(spool, workspace.key, entries)


def _opened(key: Key, bodies: dict[int, tuple[bytes, list[bytes]]]) -> dict[int, Contents]:
    """A chunk that is damaged is empty."""
    parts = {number: Contents() for number in bodies}
    pool: Pool = {}
    for number, body in bodies.items():
        with suppress(FlywheelError):
            parts[number] = unseal(key, *body, pool)
    return parts


def conversations_in_spool(workspace: Workspace, pseudonyms: Collection[str]) -> set[str]:
    """The pseudonyms of these users' conversations."""
    with workspace.open_spool() as spool, spool.transaction():
        groups = _groups(workspace, spool, spool.linked_to(pseudonyms))
        return set().union(*(group.covered_by(pseudonyms) for group in groups))


def conversations_waiting(workspace: Workspace) -> set[str]:
    """The pseudonyms of the conversations that have spans yet to be stored."""
    with workspace.open_spool() as spool, spool.transaction():
        return {link.pseudonym for link in spool.links(spool.waiting(only_files=False)) if link.kind == "conversation"}
