"""A conversation's parcels, taken from the spool together and put back as one for late spans to join."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field

from flywheel.errors import FlywheelError
from flywheel.intake.links import links_of_contents, links_of_refused, links_of_steps
from flywheel.intake.parcels import MAX_BYTES, Contents, Link, Parcel, joint_consent, merge, seal, unseal
from flywheel.intake.spool import Entry, Spool
from flywheel.keys import Key
from flywheel.records import Step
from flywheel.spans.records import Span


@dataclass(slots=True)
class Family:
    entries: list[Entry]
    links: set[Link]
    consent: bool | None
    is_allowed: bool
    contents: Contents = field(default_factory=Contents)  # stays empty unless it is allowed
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
    def is_settled(self) -> bool:
        """False if consent is needed and nobody has answered, so that a later span may yet give it."""
        return self.is_allowed or self.consent is False


def open_families(spool: Spool, key: Key, ids: Collection[int], *, needs_consent: bool) -> list[Family]:
    """Those of these parcels that still wait, each with the stored one it joins. A refusal takes all of its family."""
    found: list[tuple[Family, list[bytes]]] = []
    with spool.transaction():
        wanted = {entry.id for entry in spool.entries(ids) if entry.state == "waiting"}
        for number in sorted(wanted):
            if number not in wanted:
                continue
            entries = spool.family([number])
            consent = joint_consent(entry.consent for entry in entries)
            if consent is not False:
                entries = [entry for entry in entries if entry.id in wanted or entry.state == "stored"]
            members = [entry.id for entry in entries]
            # What is refused may be of any size or set aside, so only this batch's share of it is read.
            to_read = wanted.intersection(members) if consent is False else members
            wanted.difference_update(members)
            is_allowed = not needs_consent if consent is None else consent
            family = Family(entries, spool.links(members), consent, is_allowed)
            found.append((family, spool.sealed(to_read) if family.is_settled else []))
    for family, bodies in found:
        if family.is_allowed:
            parts = [unseal(key, sealed) for sealed in bodies]
            stored = [part for entry, part in zip(family.entries, parts, strict=True) if entry.state == "stored"]
            family.contents = merge(parts)
            family.stored_spans = {(span.trace_id, span.span_id) for part in stored for span in part.spans}
        else:
            with suppress(FlywheelError):  # a damaged parcel is dropped with the rest
                family.step_links = links_of_refused(key, merge(unseal(key, sealed) for sealed in bodies))
    return [family for family, _ in found]


def link_steps(spool: Spool, key: Key, families: list[Family], conversations: list[list[Step]]) -> bool:
    """Note each family's steps before they are stored, so that no crash leaves one unaccounted for.

    Says whether that led to a further stored parcel or a refusal, as a second instrumentor's copy in its own trace can.
    """
    of_trace: dict[str | None, list[Step]] = defaultdict(list)
    for steps in conversations:
        for step in steps:
            of_trace[step.trace_id].append(step)
    for family in families:
        if steps := [step for trace in family.traces for step in of_trace[trace]]:
            family.step_links = links_of_steps(key, steps)
        elif family.is_allowed:
            # A copy whose step went to another trace must still be found when that trace's user is erased.
            family.step_links = links_of_contents(key, family.contents)
    with spool.transaction():
        for family in families:
            # Only the new ones: a parcel that outlived the stored one would take that one's steps for outdated.
            spool.add_links(family.new_entries[0].id, family.step_links - family.links)
        opened = {entry.id for family in families for entry in family.entries}
        others = spool.entries(_sharing_steps(spool, families) - opened)
        allowed = [family for family in families if family.is_allowed]
        return any(entry.state == "stored" for entry in others) or any(
            entry.consent == 0 for entry in spool.family(_sharing_steps(spool, allowed))
        )


def _sharing_steps(spool: Spool, families: list[Family]) -> set[int]:
    return spool.linked_to([link.pseudonym for family in families for link in family.step_links if link.kind == "step"])


def close_families(spool: Spool, key: Key, families: list[Family], counts: Mapping[str, int]) -> None:
    leftovers = [(family, _leftover(key, family)) for family in families if family.is_settled]
    with spool.transaction(leave_no_copy=not all(family.is_allowed for family in families)):
        for family in families:
            spool.remove([entry.id for entry in (family.entries if family.is_settled else family.new_entries)])
        for family, parcel in leftovers:
            # Raw text expires counting from its first storing, or a conversation that goes on would keep it for ever.
            stored_at = [entry.since for entry in family.entries if entry.state == "stored" and family.is_allowed]
            spool.add(parcel, "stored", since=min(stored_at, default=None))
        spool.count(counts)


def _leftover(key: Key, family: Family) -> Parcel:
    links = family.links | family.step_links
    parcel = seal(key, family.contents, links, family.consent)
    if parcel.size <= MAX_BYTES // 2:
        return parcel
    # Too long to assemble again for every late span. What follows is stored on its own.
    return seal(key, Contents(), {link for link in links if link.kind != "step"}, family.consent)
