"""A conversation's chunks, taken from the spool together and put back as one for late spans to join."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace

from flywheel.access.keys import Key
from flywheel.intake.chunks import MAX_BYTES, Contents, merge, seal, unseal
from flywheel.intake.links import links_of_contents, links_of_steps
from flywheel.intake.stubs import awaiting_stub_of
from flywheel.records import Step
from flywheel.spans.folding import Pool
from flywheel.spans.merging import awaits_sdk
from flywheel.spans.records import Span
from flywheel.store.spool import Chunk, Entry, Link, Spool


@dataclass(slots=True)
class Group:
    """The chunks that shared traces, conversations and steps connect, with their contents merged."""

    entries: list[Entry]
    links: set[Link]
    consent: bool | None
    needs_consent: bool
    contents: Contents
    awaiting_sdk: list[Span] = field(default_factory=list)  # other exporters' copies, left out of `contents`
    is_screened: bool = False  # whether a refusal took records out of `contents`
    withheld: int = 0  # new spans among those
    not_understood: int = 0  # answers
    stored_spans: set[tuple[str, str]] = field(default_factory=set)  # trace and span ids, from earlier drains
    step_links: set[Link] = field(default_factory=set)  # from this assembly

    @property
    def new_entries(self) -> list[Entry]:
        return [entry for entry in self.entries if entry.state != "stored"]

    def is_new(self, span: Span) -> bool:
        return (span.trace_id, span.span_id) not in self.stored_spans

    @property
    def traces(self) -> set[str]:
        return {record.trace_id for record in self.contents.records if record.trace_id}

    @property
    def is_allowed(self) -> bool:
        return bool(self.consent) or not self.needs_consent

    @property
    def is_settled(self) -> bool:
        """False if consent is needed and nobody has answered, so that a later span may yet give it."""
        return self.is_allowed or self.is_screened

    def set_apart_copies(self) -> None:
        self.awaiting_sdk = list(filter(awaits_sdk, self.contents.spans))
        if self.awaiting_sdk:
            self.contents.spans = [span for span in self.contents.spans if not awaits_sdk(span)]


def open_groups(spool: Spool, key: Key, ids: Collection[int], *, needs_consent: bool) -> list[Group]:
    """Those of these chunks that still wait, each with the stored one it joins."""
    found: list[tuple[list[Entry], set[Link], list[tuple[bytes, list[bytes]]]]] = []
    with spool.transaction():
        wanted = {entry.id for entry in spool.entries(ids) if entry.state == "waiting"}
        for number in sorted(wanted):
            if number not in wanted:
                continue
            entries = [entry for entry in spool.connected([number]) if entry.id in wanted or entry.state == "stored"]
            members = [entry.id for entry in entries]
            wanted.difference_update(members)
            found.append((entries, spool.links(members), list(spool.bodies(members).values())))
    groups = []
    for entries, links, bodies in found:
        pool: Pool = {}
        parts = [unseal(key, *body, pool) for body in bodies]
        stored = [part for entry, part in zip(entries, parts, strict=True) if entry.state == "stored"]
        group = Group(entries, links, any(entry.consent for entry in entries) or None, needs_consent, merge(parts))
        group.stored_spans = {(span.trace_id, span.span_id) for part in stored for span in part.spans}
        groups.append(group)
    return groups


def link_steps(spool: Spool, key: Key, groups: list[Group], conversations: list[list[Step]]) -> bool:
    """Note each group's steps before they are stored, so that no crash leaves one unaccounted for.

    Says whether that led to a further stored chunk, as a second instrumentor's copy in its own trace can.
    """
    of_trace: dict[str | None, list[Step]] = defaultdict(list)
    for steps in conversations:
        for step in steps:
            of_trace[step.trace_id].append(step)
    for group in groups:
        if steps := [step for trace in group.traces for step in of_trace[trace]]:
            group.step_links = links_of_steps(key, steps)
        elif group.is_allowed:
            # A copy whose step went to another trace must still be found when that trace's user is erased.
            group.step_links = links_of_contents(key, group.contents)
    with spool.transaction():
        for group in groups:
            # Only the new ones: a chunk that outlived the stored one would take that one's steps for outdated.
            spool.add_links(group.new_entries[0].id, group.step_links - group.links)
        opened = {entry.id for group in groups for entry in group.entries}
        others = spool.entries(_sharing_steps(spool, groups) - opened)
        return any(entry.state == "stored" for entry in others)


def _sharing_steps(spool: Spool, groups: list[Group]) -> set[int]:
    return spool.linked_to([link.pseudonym for group in groups for link in group.step_links if link.kind == "step"])


def close_groups(spool: Spool, key: Key, groups: list[Group], counts: Mapping[str, int]) -> None:
    kept = [(group, _kept_for_late_spans(key, group)) for group in groups if group.is_allowed and group.links]
    has_dropped = any(group.is_screened or group.awaiting_sdk or not group.is_allowed for group in groups)
    with spool.transaction(leave_no_copy=has_dropped):
        for group in groups:
            spool.remove([entry.id for entry in (group.entries if group.is_settled else group.new_entries)])
        for group, chunk in kept:
            # Raw text expires counting from its first storing, or a conversation that goes on would keep it for ever.
            stored_at = [entry.since for entry in group.entries if entry.state == "stored"]
            spool.add(chunk, "stored", since=min(stored_at, default=None))
        spool.count(counts)


def _kept_for_late_spans(key: Key, group: Group) -> Chunk:
    links = group.links | group.step_links
    # A copy's ids can still join the SDK's own. Its text may be that of a person whom the SDK withholds.
    spans = [*group.contents.spans, *map(awaiting_stub_of, group.awaiting_sdk)]
    chunk = seal(key, replace(group.contents, spans=spans), links, group.consent)
    if chunk.size <= MAX_BYTES // 2:
        return chunk
    # Too long to assemble again for every late span. What follows is stored on its own.
    return seal(key, Contents(), {link for link in links if link.kind != "step"}, group.consent)
