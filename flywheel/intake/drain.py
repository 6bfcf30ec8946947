"""From the spool to the store. Parcels leave the spool only after their steps are stored, and storing is idempotent."""

import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from flywheel.intake.counts import IngestCounts
from flywheel.intake.parcels import MAX_BYTES, Contents, Link, Parcel, joint_consent, links_to, merge, seal, unseal
from flywheel.intake.spool import Entry, Spool
from flywheel.intake.storing import default_tools, store_or_split, with_tools
from flywheel.intake.trace_sampling import sample
from flywheel.privacy import storing as privacy
from flywheel.progress import progress, say
from flywheel.records import Step
from flywheel.spans.assemble import assemble
from flywheel.store.steps import delete_steps
from flywheel.workspace import Workspace

_BATCH_BYTES = 32 * 2**20
_LONGEST_WAIT_SECONDS = 3600  # for a conversation that never goes idle
_ATTEMPTS_IN_COMPANY = 3  # after that many deaths of the worker, a conversation is tried alone


@dataclass(slots=True)
class _Family:
    """The parcels of one conversation that are stored together: new ones, and the stored one that they join."""

    entries: list[Entry]
    consent: bool | None
    links: set[Link]
    contents: Contents

    @property
    def new(self) -> list[Entry]:
        return [entry for entry in self.entries if entry.state != "stored"]


class Drain:
    def __init__(self, workspace: Workspace, spool: Spool, counts: IngestCounts) -> None:
        self._workspace, self._spool, self._counts = workspace, spool, counts
        self._settings = workspace.settings.intake
        self._tools = default_tools(workspace)

    def run(self, *, only_idle: bool = False, only_files: bool = False) -> None:
        with self._spool.transaction():
            waiting = self._spool.waiting(only_files=only_files)
        with progress("Storing", "parcels", total=len(waiting)) as bar:
            for batch in _batches(self._ready(waiting, only_idle)):
                with self._workspace.exclusively("drain"):
                    store_or_split(batch, self._store, self._find_bad_traces)
                bar.update(sum(map(len, batch)))
        self._spool.expire()

    def _ready(self, waiting: list[int], only_idle: bool) -> Iterator[list[Entry]]:
        """The waiting parcels of each conversation whose turn has come."""
        seen: set[int] = set()
        for number in waiting:
            if number in seen:
                continue
            with self._spool.transaction():
                entries = [entry for entry in self._spool.family([number]) if entry.state == "waiting"]
            if not entries:
                continue
            seen.update(entry.id for entry in entries)
            ages = [time.time() - entry.since for entry in entries]
            idle = self._settings.idle_seconds
            if only_idle and min(ages) < idle and max(ages) < max(idle, _LONGEST_WAIT_SECONDS):
                self._counts.conversations_waiting += 1
            else:
                for part in _batches(iter(_by_trace(entries)), MAX_BYTES):
                    yield [entry for trace in part for entry in trace]

    def _find_bad_traces(self, conversation: list[Entry], problem: str) -> None:
        traces = _by_trace(conversation)
        if len(traces) == 1:
            self._set_aside(conversation, problem)
        else:
            store_or_split(traces, self._store, self._set_aside)

    def _set_aside(self, trace: list[Entry], problem: str) -> None:
        with self._spool.transaction():
            self._spool.set_aside([entry.id for entry in trace], problem)
        self._counts.traces_set_aside += 1
        say(f"A trace was set aside: {problem}")

    def _store(self, batch: list[list[Entry]]) -> None:
        families = self._open([entry.id for entries in batch for entry in entries])
        allowed = [family for family in families if self._is_allowed(family)]
        spans = [span for family in allowed for span in family.contents.spans]
        conversations = assemble(spans, [log for family in allowed for log in family.contents.logs])
        traces_with_steps = {step.trace_id for steps in conversations for step in steps}
        conversations, sampled_out = sample(self._settings, conversations, [family.contents for family in allowed])

        step_links = self._note_steps(allowed, conversations)
        stored = 0
        if conversations:
            filled = [with_tools(steps, self._tools) for steps in conversations]
            stored = privacy.scrub_and_store(self._workspace, filled)
        # A late span can show that a step was a copy of another, or withdraw consent.
        earlier = {
            link for family in families if self._is_allowed(family) or family.consent is False for link in family.links
        }
        outdated = {link for link in earlier if link.kind == "step"} - step_links
        if outdated:
            with self._workspace.store.writing() as connection:
                delete_steps(connection, [link.pseudonym for link in outdated])
        refused = sum(entry.spans for family in families if not self._is_allowed(family) for entry in family.new)
        self._close(families, outdated, {"spans_without_consent": refused, "traces_sampled_out": sampled_out})

        self._counts.steps += stored
        self._counts.conversations += len(conversations)
        self._counts.spans_without_consent += refused
        self._counts.traces_sampled_out += sampled_out
        traces = {record.trace_id for family in allowed for record in family.contents.records if record.trace_id}
        self._counts.traces_without_steps += len(traces - traces_with_steps)

    def _is_allowed(self, family: _Family) -> bool:
        return self._settings.consent == "opt-out" if family.consent is None else family.consent

    def _open(self, ids: list[int]) -> list[_Family]:
        """Look again, now under the lock: since the batch was made, parcels may have come, gone or been erased."""
        found: list[tuple[_Family, list[bytes]]] = []
        with self._spool.transaction():
            wanted = {entry.id for entry in self._spool.entries(ids) if entry.state == "waiting"}
            self._spool.note_attempt(wanted)
            for number in sorted(wanted):
                if number not in wanted:
                    continue
                entries = self._spool.family([number])
                consent = joint_consent(entry.consent for entry in entries)
                if consent is not False:
                    entries = [entry for entry in entries if entry.id in wanted or entry.state == "stored"]
                members = [entry.id for entry in entries]
                wanted.difference_update(members)
                family = _Family(entries, consent, self._spool.links(members), Contents())
                found.append((family, self._spool.sealed(members) if self._is_allowed(family) else []))
        for family, bodies in found:
            family.contents = merge(unseal(self._workspace.key, sealed) for sealed in bodies)
        return [family for family, _ in found]

    def _note_steps(self, families: list[_Family], conversations: list[list[Step]]) -> set[Link]:
        """Link each family to its steps before they are stored, so that a crash cannot leave a step unaccounted for."""
        of_trace: dict[str | None, list[Step]] = defaultdict(list)
        for steps in conversations:
            for step in steps:
                of_trace[step.trace_id].append(step)
        found: dict[int, set[Link]] = {}
        for family in families:
            traces = {record.trace_id for record in family.contents.records}
            steps = [step for trace_id in traces for step in of_trace[trace_id]]
            found[family.new[0].id] = links = links_to(
                self._workspace.key,
                step=[step.id for step in steps],
                conversation=[step.conversation_id for step in steps],
                user=[step.user_id for step in steps],
            )
            family.links |= links
        with self._spool.transaction():
            for parcel, links in found.items():
                self._spool.add_links(parcel, links)
        return {link for links in found.values() for link in links}

    def _close(self, families: list[_Family], outdated: set[Link], counts: dict[str, int]) -> None:
        """Replace each family with one parcel for late spans to join. Its time runs from the first storing."""
        kept = [
            (self._leftover(family, outdated), [entry.since for entry in family.entries if entry.state == "stored"])
            for family in families
            if self._is_allowed(family) or family.consent is False
        ]
        with self._spool.transaction(leave_no_copy=any(family.consent is False for family in families)):
            self._spool.remove([entry.id for family in families for entry in family.entries])
            for parcel, stored_at in kept:
                since = None if parcel.consent is False else min(stored_at, default=None)
                self._spool.add(parcel, "stored", since=since)
            self._spool.count(counts)

    def _leftover(self, family: _Family, outdated: set[Link]) -> Parcel:
        key, links = self._workspace.key, family.links - outdated
        parcel = seal(key, family.contents, links, family.consent)
        if parcel.size <= MAX_BYTES // 2:
            return parcel
        # Too long to assemble again for every late span. What follows is stored on its own.
        return seal(key, Contents(), {link for link in links if link.kind != "step"}, family.consent)


def _by_trace(entries: list[Entry]) -> list[list[Entry]]:
    traces = defaultdict(list)
    for entry in entries:
        traces[entry.trace].append(entry)
    return list(traces.values())


def _batches(groups: Iterator[list[Entry]], limit: int = _BATCH_BYTES) -> Iterator[list[list[Entry]]]:
    batch: list[list[Entry]] = []
    total = 0
    for group in groups:
        size = sum(entry.size for entry in group)
        if batch and total + size > limit:
            yield batch
            batch, total = [], 0
        batch.append(group)
        total += size
    if batch:
        yield batch
