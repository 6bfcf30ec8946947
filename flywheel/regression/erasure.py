"""Removing people from sets, runs, baselines and their exports. Each step can be killed and run again.

Imported cases are kept as written and have no pseudonym. A request names them, and stray replies, by selectors made of
their hashes.
"""

import json
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Any

from flywheel.core.errors import FlywheelError
from flywheel.core.locks import locked
from flywheel.core.progress import progress, say
from flywheel.regression.cases import Case, digest
from flywheel.regression.erasure_notices import give_notice, is_selected, question_selector, reply_selector
from flywheel.regression.fix_files import forget_fixes
from flywheel.regression.holdout import TrainingLedger
from flywheel.regression.other_formats import rewrite_formats
from flywheel.regression.runs import Run, baselines_folder, read_run, runs_folder, write_run
from flywheel.regression.sets import (
    EXPORTED_MANIFEST,
    CaseFiles,
    Entry,
    exports,
    manifest_paths,
    read_manifest,
    sets_folder,
    write_manifest,
)
from flywheel.workspace import Workspace

_CASE, _ID = "case:", "id:"


@dataclass(frozen=True)
class Erased:
    cases: int
    replies: int


@dataclass
class Mentions:
    selectors: set[str] = field(default_factory=set)
    conversations: int = 0


@dataclass(frozen=True)
class _Sets:
    """The workspace's sets, or one export."""

    files: CaseFiles
    manifests: list[Path]
    cases: dict[str, Case]  # by hash


def find_mentions(workspace: Workspace, is_mentioned_in: Callable[[Any], bool]) -> Mentions:
    """The imported cases that mention someone, with the rest of their conversations, and the replies that do."""
    selectors, conversations, scrubbed = set(), set(), set()
    with workspace.exclusively("sets"):
        for sets in _all_sets(workspace):
            scrubbed |= {case.conversation_id for case in sets.cases.values() if case.provenance.step_id}
            written = {name: case for name, case in sets.cases.items() if not case.provenance.step_id}
            found = {
                name
                for name, case in progress("Searching cases", "cases", written.items())
                if is_mentioned_in(json.loads(json.dumps(case.model_dump(), default=str)))  # with lists for tuples
            }
            conversations |= {written[name].conversation_id for name in found}
            selectors |= {_ID + name for name in found if is_mentioned_in(written[name].id)}
            selectors |= {_CASE + name for name in _with_their_conversations(sets, found)}
    # Journals first, so that a run which ends meanwhile is seen. Only they need the runs to hold still.
    with workspace.exclusively("runs"):
        journals = list(_read_runs(workspace, _journals(workspace)))
    with locked(workspace.lock_path("runs"), shared=True):
        for _, run in chain(journals, _read_runs(workspace, _finished_runs(workspace))):
            for attempt in run.attempts:
                if is_mentioned_in(attempt.line().decode(errors="replace")):
                    selectors.add(reply_selector(run, attempt))
                    conversations.add(attempt.conversation_id)
    return Mentions(selectors, len(conversations - scrubbed))


def _with_their_conversations(sets: _Sets, names: set[str]) -> set[str]:
    """Add the rest of each case's conversation, within each version: another file may reuse the ids."""
    whole = set(names)
    for path in sets.manifests if names else ():
        listed = {entry.hash for entry in read_manifest(path).live} & sets.cases.keys()
        conversations = {sets.cases[name].conversation_id for name in listed & names}
        whole |= {name for name in listed if sets.cases[name].conversation_id in conversations}
    return whole


def find_imported(workspace: Workspace, conversation_ids: Collection[str]) -> set[str]:
    """Selectors for the imported cases whose own ids have these pseudonyms."""
    selectors = set()
    with workspace.exclusively("sets"):
        for sets in _all_sets(workspace):
            for name, case in sets.cases.items():
                # A case with no id gets its number in the file, which says nothing of whose it is.
                is_numbered = case.id.isdigit() and case.id == case.conversation_id
                raw_ids = () if is_numbered or case.provenance.step_id else (case.id, case.conversation_id)
                if any(workspace.key.pseudonym("conversation", raw) in conversation_ids for raw in raw_ids):
                    selectors.add(_CASE + name)
    return selectors


def erased_contents(workspace: Workspace) -> set[str]:
    return {entry.content for path in manifest_paths(workspace) for entry in read_manifest(path).cases if entry.content}


def erase_conversations(
    workspace: Workspace,
    selectors: Collection[str],
    only: Callable[[Case], bool] | None = None,
    note: Callable[..., None] = lambda **counts: None,
) -> Erased:
    """Call it after the conversations have left the store, or a promotion could bring them back.

    With `only`, the conversations stay, and just their replies and the cases that it picks go.
    `note` is told of cases and replies before they go. Runs in progress carry on without them.
    """
    wanted = set(selectors)
    with workspace.exclusively("sets"), workspace.exclusively("baselines"):
        if only is None:
            TrainingLedger(workspace).forget(wanted)
        all_sets = list(_all_sets(workspace))
        erased = {
            name: case
            for sets in all_sets
            for name, case in sets.cases.items()
            if _CASE + name in wanted or (case.conversation_id in wanted and (only is None or only(case)))
        }
        if erased:
            note(cases={digest(case.id): 1 for case in erased.values()})
        # Replies first, since only the cases' files say which they are.
        selected = wanted | {question_selector(case.id, case.question) for case in erased.values()}
        finished = _finished_runs(workspace)
        replies = _erase_replies(workspace, finished, selected, note)
        with workspace.exclusively("runs"):  # as briefly as can be, since runs pause for it
            give_notice(workspace, selected)
            for folder in (sets_folder(workspace), runs_folder(workspace), baselines_folder(workspace)):
                for leftover in folder.rglob(".*.part"):  # of a write that was killed
                    leftover.unlink()
            forget_fixes(workspace, wanted | {case.conversation_id for case in erased.values()})
            newer = (_finished_runs(workspace) - finished) | _journals(workspace)
            replies += _erase_replies(workspace, newer, selected, note)
            for sets in all_sets:
                _erase_cases(sets, erased, wanted)
        return Erased(len({case.id for case in erased.values()}), replies)


def _erase_cases(sets: _Sets, erased: dict[str, Case], wanted: set[str]) -> None:
    def tombstone(entry: Entry) -> Entry:
        content = erased[entry.hash].content if _CASE + entry.hash in wanted else None
        id = f"erased-{entry.hash}" if _ID + entry.hash in wanted else entry.id
        return Entry(id=id, hash=entry.hash, erased=True, content=content)

    for path in sets.manifests:
        manifest = read_manifest(path)
        if any(entry.hash in erased for entry in manifest.live):
            entries = [tombstone(entry) if entry.hash in erased else entry for entry in manifest.cases]
            write_manifest(path, manifest.with_cases(entries))
    if sets.manifests == [sets.files.folder / EXPORTED_MANIFEST] and not erased.keys().isdisjoint(sets.cases):
        live = read_manifest(sets.manifests[0]).live
        rewrite_formats(sets.files.folder, [sets.cases[entry.hash] for entry in live if entry.hash in sets.cases])
    sets.files.keep_only(sets.cases.keys() - erased.keys())


def _erase_replies(workspace: Workspace, paths: set[Path], selected: set[str], note: Callable[..., None]) -> int:
    count = 0
    for path, run in _read_runs(workspace, paths):
        kept = [attempt for attempt in run.attempts if not is_selected(run, attempt, selected)]
        if gone := len(run.attempts) - len(kept):
            note(replies={digest([str(path), run.header.id, len(run.attempts)]): gone})
            count += gone
        # An unfinished run may end in half a line, which could be anybody's.
        if gone or not run.header.finished_at:
            write_run(path, Run(run.header, kept))
    return count


def _all_sets(workspace: Workspace) -> Iterator[_Sets]:
    yield _read_sets(sets_folder(workspace), manifest_paths(workspace))
    inside = (path.parent for path in workspace.home.glob(f"*/{EXPORTED_MANIFEST}"))
    for folder in sorted({*exports(workspace), *inside}):
        if (folder / EXPORTED_MANIFEST).exists():
            try:
                read_manifest(folder / EXPORTED_MANIFEST)
                yield _read_sets(folder, [folder / EXPORTED_MANIFEST])
            except FlywheelError:
                _say_unreadable(folder)


def _read_sets(folder: Path, manifests: list[Path]) -> _Sets:
    files = CaseFiles(folder)
    return _Sets(files, manifests, {name: files.read(name) for name in sorted(files.names("cases"))})


def _journals(workspace: Workspace) -> set[Path]:
    return set(runs_folder(workspace).glob("*.partial"))


def _finished_runs(workspace: Workspace) -> set[Path]:
    own = {*runs_folder(workspace).glob("*.jsonl"), *baselines_folder(workspace).glob("*.jsonl")}
    return own | set(filter(Path.is_file, exports(workspace)))


def _read_runs(workspace: Workspace, paths: Iterable[Path]) -> Iterator[tuple[Path, Run]]:
    for path in progress("Reading runs", "runs", sorted(paths)):
        try:
            yield path, read_run(path)
        except FlywheelError:
            if path.parent in (runs_folder(workspace), baselines_folder(workspace)):
                raise
            _say_unreadable(path)


def _say_unreadable(export: Path) -> None:
    say(f"The export {export} was edited, so nothing is erased from it. Delete it, and export again.")
