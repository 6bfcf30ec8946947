"""Runs as the pages read them: every header, but only the replies of the cases on show."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from flywheel.core.errors import FlywheelError
from flywheel.core.files import json_records
from flywheel.core.section import validated
from flywheel.regression.gate import contract_of, current_set
from flywheel.regression.results import CaseResult, score_run, scorer_for
from flywheel.regression.runs import Attempt, Run, RunHeader, baselines_folder, read_header, runs_folder
from flywheel.regression.sets import find_set
from flywheel.workspace import Workspace

Stamp = tuple[int, int]


@dataclass(frozen=True, slots=True)
class StoredRun:
    path: Path
    stamp: Stamp
    header: RunHeader

    @property
    def is_synthetic(self) -> bool:
        return not self.header.summary.get("cases") and "synthetic" in self.header.summary

    @property
    def quality(self) -> dict[str, Any]:
        """The figures of its real cases, or of its synthetic ones if it has no others."""
        summary = self.header.summary
        return dict(summary["synthetic"] if self.is_synthetic else summary)

    @property
    def pass_rate(self) -> float | None:
        rate = self.quality.get("pass_rate")
        return rate if isinstance(rate, float | int) else None

    @property
    def cost(self) -> float | None:
        """Of a thousand cases, so that runs of different sizes compare."""
        cost, requests = self.header.summary.get("cost"), self.header.requests
        return 1000 * cost / requests if cost is not None and requests else None

    def latency(self, percentile: str = "p50") -> float | None:
        milliseconds = self.header.summary.get("latency_ms", {}).get(percentile)
        return None if milliseconds is None else float(milliseconds)


@dataclass(frozen=True, slots=True)
class History:
    runs: list[StoredRun]  # newest first
    baselines: dict[str, StoredRun]  # by set
    unfinished: list[StoredRun]
    problems: list[str]  # of files that cannot be read

    def find(self, run_id: str) -> StoredRun | None:
        """A baseline is a copy, and may outlive its run."""
        return next((run for run in (*self.runs, *self.baselines.values()) if run.header.id == run_id), None)


def stamp_of(path: Path) -> Stamp:
    """Changes whenever the file does, as it does on erasure."""
    status = path.stat()
    return status.st_mtime_ns, status.st_size


def read_history(workspace: Workspace) -> History:
    problems = []

    def readable(folder: Path, pattern: str = "*.jsonl") -> list[StoredRun]:
        found = []
        for path in folder.glob(pattern):
            try:
                found.append(_stored(path, stamp_of(path)))
            except FileNotFoundError:  # it has just finished
                continue
            except FlywheelError as error:
                problems.append(str(error))
        return found

    runs = sorted(readable(runs_folder(workspace)), key=lambda run: run.header.ended_at, reverse=True)
    baselines = {run.header.set_name: run for run in readable(baselines_folder(workspace))}
    return History(runs, baselines, readable(runs_folder(workspace), "*.partial"), problems)


@lru_cache(maxsize=20_000)
def _stored(path: Path, stamp: Stamp) -> StoredRun:
    return StoredRun(path, stamp, read_header(path))


def case_results(workspace: Workspace, runs: Sequence[StoredRun], ids: Collection[str]) -> list[dict[str, CaseResult]]:
    """Each run's results on some cases, by the set's current version and the contract, as in the gate."""
    manifest, files = find_set(workspace, current_set(workspace, runs[0].header))
    cases = [files.read(entry.hash) for entry in manifest.live if entry.id in ids]
    scorer = scorer_for(workspace, contract_of(workspace, runs[0].header))
    return [score_run(Run(run.header, _attempts(run.path, ids)), cases, scorer) for run in runs]


def _attempts(path: Path, ids: Collection[str]) -> list[Attempt]:
    return [validated(Attempt, record, place) for place, record in json_records(path) if record.get("case_id") in ids]
