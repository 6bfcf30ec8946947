"""From the spool to the store. Chunks leave the spool only after their steps are stored, and storing is idempotent."""

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from flywheel.core.attributes import FEEDBACK
from flywheel.core.garbage import less_garbage_collection
from flywheel.core.identity import identity_of
from flywheel.core.progress import progress, say
from flywheel.intake import scrubbing
from flywheel.intake.chunks import MAX_BYTES
from flywheel.intake.counts import IngestCounts
from flywheel.intake.groups import Group, close_groups, link_steps, open_groups
from flywheel.intake.refusals import Screening, collect_refusals, request_erasures
from flywheel.intake.storing import default_tools, store_or_split, with_tools
from flywheel.intake.trace_sampling import sample
from flywheel.intake.withholding import delete_replaced_steps, without_bystanders, without_poorer_copies
from flywheel.records import Step
from flywheel.spans.assemble import assemble, failed_calls
from flywheel.store.spool import Entry, Spool
from flywheel.workspace import Workspace

_BATCH_BYTES = 32 * 2**20
_BATCH_CONVERSATIONS = 1024
_LONGEST_WAIT_SECONDS = 3600  # for a conversation that never goes idle


class Drain:
    def __init__(self, workspace: Workspace, spool: Spool, counts: IngestCounts) -> None:
        self._workspace, self._spool, self._counts = workspace, spool, counts
        self._settings = workspace.settings.intake
        self._needs_consent = self._settings.consent == "opt-in"
        self._tools = default_tools(workspace)

    def run(self, *, only_idle: bool = False, only_files: bool = False) -> None:
        with self._workspace.exclusively("drain"):
            collect_refusals(self._workspace, self._spool)
        with self._spool.transaction():
            waiting = self._spool.waiting(only_files=only_files)
        try:
            with progress("Storing", "chunks", total=len(waiting)) as bar:
                for batch in _batches(self._ready(waiting, only_idle), _share_of_batch, _BATCH_BYTES):
                    with self._workspace.exclusively("drain"), self._attempting(batch):
                        collect_refusals(self._workspace, self._spool)
                        store_or_split(batch, self._store, self._find_bad_traces)
                    bar.update(sum(map(len, batch)))
        finally:  # a withdrawal does not wait for scrubbing to be available
            self._counts.conversations_erased, self._counts.anonymous_refusals = request_erasures(self._workspace)
        self._spool.expire()

    @contextmanager
    def _attempting(self, batch: list[list[Entry]]) -> Iterator[None]:
        """The count of deaths stays raised only if the process dies, as it may when one needs too much memory."""
        ids = [entry.id for entries in batch for entry in entries]
        with self._spool.transaction():
            self._spool.add_deaths(ids, 1)
        try:
            yield
        finally:
            with self._spool.transaction():
                self._spool.add_deaths(ids, -1)

    def _ready(self, waiting: list[int], only_idle: bool) -> Iterator[list[Entry]]:
        """The waiting chunks of each conversation whose turn has come."""
        seen: set[int] = set()
        for number in waiting:
            if number in seen:
                continue
            with self._spool.transaction():
                entries = [entry for entry in self._spool.connected([number]) if entry.state == "waiting"]
            if not entries:
                continue
            seen.update(entry.id for entry in entries)
            ages = [time.time() - entry.since for entry in entries]
            idle = self._settings.idle_seconds
            if only_idle and min(ages) < idle and max(ages) < max(idle, _LONGEST_WAIT_SECONDS):
                self._counts.conversations_waiting += 1
            else:
                for part in _batches(_by_trace(entries), _size, MAX_BYTES):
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

    @less_garbage_collection()
    def _store(self, batch: list[list[Entry]]) -> None:
        workspace, spool, key = self._workspace, self._spool, self._workspace.key
        groups, assembled = self._assemble([entry.id for entries in batch for entry in entries])
        allowed = without_bystanders(groups, assembled) if self._needs_consent else assembled
        filled = [with_tools(steps, self._tools) for steps in allowed]
        conversations, sampled_out = sample(self._settings, filled, [group.contents for group in groups])
        stored = scrubbing.scrub_and_store(workspace, without_poorer_copies(workspace, groups, conversations))
        delete_replaced_steps(workspace, groups, assembled)
        left_out = _left_out(groups, assembled, allowed)
        close_groups(spool, key, groups, {**left_out, "traces_sampled_out": sampled_out})

        self._counts.steps += stored
        self._counts.conversations += len(conversations)
        self._counts.spans_without_consent += left_out["spans_without_consent"]
        self._counts.consent_not_understood += sum(group.not_understood for group in groups)
        self._counts.copies_without_sdk += left_out["copies_without_sdk"]
        self._counts.traces_sampled_out += sampled_out
        with_steps = {step.trace_id for steps in assembled for step in steps}
        self._counts.traces_without_steps += sum(len(one.traces - with_steps) for one in groups if one.is_allowed)

    def _assemble(self, ids: list[int]) -> tuple[list[Group], list[list[Step]]]:
        screening = Screening(self._workspace, self._spool)
        while True:
            groups = open_groups(self._spool, self._workspace.key, ids, needs_consent=self._needs_consent)
            screening.screen(groups)
            for group in groups:
                group.set_apart_copies()
            allowed = [group.contents for group in groups if group.is_allowed]
            conversations = assemble(
                [span for contents in allowed for span in contents.spans],
                [log for contents in allowed for log in contents.logs],
            )
            if link_steps(self._spool, self._workspace.key, groups, conversations):
                continue
            if (kept := screening.without_copies(groups, conversations)) is not None:
                return groups, kept


def _left_out(groups: list[Group], assembled: list[list[Step]], allowed: list[list[Step]]) -> Counter[str]:
    """Counts what has newly come and shows in no stored step."""
    counts: Counter[str] = Counter()
    withheld = {steps[0].conversation_id for steps in assembled} - {steps[0].conversation_id for steps in allowed}
    with_steps = {step.trace_id for steps in assembled for step in steps}
    for group in groups:
        new = list(filter(group.is_new, group.contents.spans))
        counts["spans_without_consent"] += group.withheld
        counts["copies_without_sdk"] += sum(map(group.is_new, group.awaiting_sdk))
        if not group.is_allowed:
            counts["spans_without_consent"] += len(new)
        elif with_steps.isdisjoint(group.traces):
            failed = failed_calls(group.contents.spans, group.contents.logs)
            counts["failed_calls_without_step"] += sum(map(group.is_new, failed))
            counts["feedback_without_step"] += sum(FEEDBACK in span.attributes for span in new)
        elif withheld:
            counts["spans_without_consent"] += sum(identity_of(span).conversation_id in withheld for span in new)
    return counts


def _by_trace(entries: list[Entry]) -> list[list[Entry]]:
    traces = defaultdict(list)
    for entry in entries:
        traces[entry.trace].append(entry)
    return list(traces.values())


def _size(entries: list[Entry]) -> int:
    return sum(entry.size for entry in entries)


def _share_of_batch(conversation: list[Entry]) -> int:
    """Each death of a worker cuts the size of a conversation's batch by four, until the one at fault is alone."""
    batch_size = _BATCH_CONVERSATIONS >> 2 * max(entry.deaths for entry in conversation)
    return max(_size(conversation), _BATCH_BYTES // max(batch_size, 1))


def _batches(
    groups: Iterable[list[Entry]], weigh: Callable[[list[Entry]], int], limit: int
) -> Iterator[list[list[Entry]]]:
    batch: list[list[Entry]] = []
    total = 0
    for group in groups:
        weight = weigh(group)
        if batch and total + weight > limit:
            yield batch
            batch, total = [], 0
        batch.append(group)
        total += weight
    if batch:
        yield batch
