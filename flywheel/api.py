"""Flywheel from Python. docs/api.md walks through the whole job.

Each function imports its stage when it is called, so that this module loads at once on any install.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from flywheel.access.proxies import exempt_loopback
from flywheel.core.errors import FlywheelError
from flywheel.core.extras import require_extra
from flywheel.core.progress import say
from flywheel.core.starting_over import starting_over
from flywheel.core.telemetry import turn_off_telemetry

if TYPE_CHECKING:
    from datetime import datetime

    import pyarrow

    from flywheel.export.steps import LabelledStep
    from flywheel.fixing.changes import Outcome
    from flywheel.fixing.stage import Fix
    from flywheel.intake.counts import IngestCounts
    from flywheel.labelling.judge_outcomes import JudgeCounts
    from flywheel.labelling.stage import LabelCounts
    from flywheel.regression.comparison import GateResult
    from flywheel.regression.importing import Import
    from flywheel.regression.promote import Promotion
    from flywheel.regression.runs import RunHeader
    from flywheel.regression.sets import SetVersion
    from flywheel.review.drawing import Pick
    from flywheel.review.exchange import Imported
    from flywheel.workspace import Workspace

__all__ = [
    "FlywheelError",
    "add_labels",
    "cluster_outcome",
    "draw",
    "error_rate",
    "fix",
    "gate",
    "import_set",
    "ingest",
    "judge",
    "label",
    "load_set",
    "open_workspace",
    "promote",
    "run",
    "set_baseline",
    "steps",
    "to_arrow",
]

Row = Mapping[str, Any]


@dataclass(frozen=True)
class ErrorRate:
    """The share of faults among the steps that made a call or should have, with its 95% interval."""

    estimate: float | None  # None until there are labels
    low: float | None
    high: float | None
    verdict: str  # meets_target, misses_target or insufficient_evidence
    target: float
    report: dict[str, Any] = field(repr=False)  # all that `flywheel report --json` prints


def open_workspace(home: str | Path | None = None) -> Workspace:
    """Open the workspace in `home`, $FLYWHEEL_HOME or ./.flywheel, and make it if it is new. Settings are read once.

    It turns dependencies' telemetry off and adds loopback to NO_PROXY, in this process's environment.
    """
    require_extra("gate")
    turn_off_telemetry()
    exempt_loopback()
    from flywheel.workspace import Workspace

    return Workspace(Path(home) if home else None)


def ingest(
    workspace: Workspace,
    source: str | Path | Row | Iterable[str | Path | Row],
    *,
    on_refusal: Callable[[str], None] | None = None,
    feedback: Iterable[str] = (),
    labels: Iterable[str] = (),
) -> IngestCounts:
    """Scrub and store chat rows, OTLP requests or other tools' exports: files, folders, or rows in memory.

    `feedback` and `labels` name the other tool's annotations that are to be taken as such.
    A bad row is counted in `refused` and described to `on_refusal` or standard error, and the rest is kept.
    """
    require_extra("server")
    from flywheel.erasure.waiting import finish_any_erasures
    from flywheel.intake.ingest import ingest_files

    _refuse_frame(source)
    sources = [source] if isinstance(source, str | PathLike | Mapping) else source
    counts = ingest_files(workspace, sources, on_refusal or say, feedback=_listed(feedback), labels=_listed(labels))
    finish_any_erasures(workspace)  # of values that were recognised late, and of withdrawn consent
    return counts


def label(workspace: Workspace) -> LabelCounts:
    """Pre-label and cluster the steps that are new or changed."""
    require_extra("server")
    from flywheel.labelling.stage import label_steps

    return starting_over(lambda: label_steps(workspace))


def judge(
    workspace: Workspace,
    *,
    budget: int | None = None,
    export: str | Path | None = None,
    everything: bool = False,
    answers: str | Path | None = None,
    again: bool = False,
    on_refusal: Callable[[str], None] | None = None,
) -> JudgeCounts:
    """Send scrubbed conversations to the model of [judge], within today's `budget` of tokens. `label` uses its answers.

    With `export` the requests go to that batch file instead, and `everything` then skips sampling and the budget.
    `answers` is a batch's output to read. `again` also repeats the requests that got no readable answer.
    """
    require_extra("server")
    from flywheel.core.progress import say
    from flywheel.labelling.judge_batches import export_requests, import_answers
    from flywheel.labelling.judge_live import ask_judge

    if budget is not None and budget < 0:
        raise FlywheelError(f"The budget is {budget}. Give a number of tokens from 0.")
    if everything and not export:
        raise FlywheelError("Only an export can skip the budget. Name a file to export to, or raise the budget.")
    if answers and (export or again or budget is not None):
        raise FlywheelError("An import asks nobody, so it takes only its file. Drop the other options.")
    if answers:
        return import_answers(workspace, Path(answers), on_refusal or say)
    if export:
        return export_requests(workspace, Path(export), budget, everything=everything, again=again)
    return ask_judge(workspace, budget, again=again)


def steps(workspace: Workspace) -> Iterator[LabelledStep]:
    """Stream (step, prelabel, label) for every stored step, a conversation at a time. The last two may be None."""
    require_extra("server")
    from flywheel.export.steps import labelled_steps

    return labelled_steps(workspace)


def to_arrow(workspace: Workspace, view: str = "steps") -> pyarrow.Table:
    """The steps, or another view of docs/sql.md, as an Arrow table."""
    require_extra("server")
    from flywheel.export.views import opened_views
    from flywheel.store.views import VIEWS

    if view not in VIEWS:
        raise FlywheelError(f"'{view}' is not a view. Use one of: {', '.join(VIEWS)}.")
    with opened_views(workspace) as connection:
        return connection.view(view).to_arrow_table()


def draw(
    workspace: Workspace,
    budget: int | None = None,
    *,
    conversations: int | None = None,
    seed: int | None = None,
    days: int | None = None,
) -> list[Pick]:
    """Pick `budget` steps, or the steps of whole `conversations`, for review: likely faults, and a random audit."""
    require_extra("server")
    from flywheel.review import drawing

    _require_positive(days=days)
    if budget is not None and conversations is None:
        return starting_over(lambda: drawing.draw(workspace, budget, seed, days=days))
    if conversations is not None and budget is None:
        return starting_over(lambda: drawing.draw(workspace, conversations, seed, days=days, unit="conversations"))
    raise FlywheelError("give either budget, a number of steps, or conversations: draw(workspace, conversations=20).")


def add_labels(
    workspace: Workspace,
    source: str | Path | Row | Iterable[Row],
    *,
    annotator: str = "imported",
    names: Mapping[str, str] | None = None,
    on_refusal: Callable[[str], None] | None = None,
) -> Imported:
    """Store people's answers from a file or from rows: step_id, verdict, classes, correction, note and annotator.

    `names` says who a file's annotators are, such as {"1": "ana"} for Label Studio's first user.
    A bad row raises FlywheelError, and nothing is stored. With `on_refusal` it goes there, and the rest is kept.
    """
    require_extra("server")
    from flywheel.core.files import stop_at_refusal
    from flywheel.review.exchange import import_labels

    _refuse_frame(source)
    rows = (
        Path(source)
        if isinstance(source, str | PathLike)
        else [source]
        if isinstance(source, Mapping)
        else list(source)
    )
    return starting_over(lambda: import_labels(workspace, rows, annotator, on_refusal or stop_at_refusal, names))


def error_rate(workspace: Workspace, *, days: int | None = None, until: datetime | None = None) -> ErrorRate:
    """The rate over the `days` that end at `until`, a time with its zone. The default window is that of [rate]."""
    require_extra("server")
    from flywheel.review.report import build_report

    _require_positive(days=days)
    if until and not getattr(until, "tzinfo", None):
        raise FlywheelError("`until` has no time zone. Give one, as in datetime(2026, 1, 31, tzinfo=UTC).")
    report = build_report(workspace, days=days, until=until)
    return ErrorRate(**report["error_rate"], target=report["target"], report=report)


def promote(workspace: Workspace) -> Promotion:
    """Cut a version of the production set from the labels. If nothing has changed, it is the same version."""
    require_extra("server")
    from flywheel.regression.promote import promote

    return starting_over(lambda: promote(workspace))


def import_set(workspace: Workspace, path: str | Path, name: str, *, tools: str | Path | None = None) -> Import:
    """Import a file or folder of cases, unscrubbed, as a version of the set `name`. `tools` is a file of tools."""
    from flywheel.regression.importing import import_set

    return import_set(workspace, Path(path), name, Path(tools) if tools else None)


def load_set(workspace: Workspace, cases: str | Path | None = None) -> SetVersion:
    """Verify and read a set by its name, a version or an exported folder. The default is the promoted set."""
    from flywheel.regression.sets import load_set

    return load_set(workspace, cases)


def run(
    workspace: Workspace,
    candidate: str,
    *,
    cases: str | Path | None = None,
    smoke: bool = False,
    limit: int | None = None,
    max_characters: int | None = None,
    case_ids: Collection[str] = (),
    cluster: str | None = None,
    repeats: int | None = None,
    contract: str | None = None,
    extend_baseline: bool = True,
) -> RunHeader:
    """Replay a set against a candidate of flywheel.toml, or resume its interrupted run. Options are `flywheel run`'s.

    With `extend_baseline`, the baseline's candidate is then asked the cases that are newer than the baseline.
    """
    from flywheel.regression import baseline
    from flywheel.regression.runner import Selection, run_candidate

    _require_positive(limit=limit, max_characters=max_characters, repeats=repeats)
    if cluster is not None:
        from flywheel.fixing.split import cases_to_run, split_cluster

        if smoke or case_ids:
            raise FlywheelError(
                "A cluster's run chooses its own cases, with the smoke subset. Drop --smoke and --case."
            )
        split = split_cluster(workspace, cluster, load_set(workspace, cases))
        case_ids = cases_to_run(split, workspace.settings.regression.sets.smoke_size)
    selection = Selection(smoke, limit, max_characters, [case_ids] if isinstance(case_ids, str) else case_ids)
    header = run_candidate(workspace, candidate, cases, selection, repeats=repeats, contract=contract)
    if extend_baseline:
        baseline.extend_baseline(workspace, header)
    return header


def set_baseline(workspace: Workspace, run: str | Path | RunHeader, *, set_name: str | None = None) -> RunHeader:
    """Make a run the baseline of its set. `run` is a candidate (its latest run), a run's id or a run's file."""
    from flywheel.regression.baseline import set_baseline

    return set_baseline(workspace, _run_reference(run), set_name)


def gate(
    workspace: Workspace,
    run: str | Path | RunHeader,
    *,
    cases: str | Path | None = None,
    baseline: str | Path | None = None,
    smoke: bool = False,
    contract: str | None = None,
) -> GateResult:
    """Compare a candidate or a run with the baseline, and ask no model. Its verdict is pass, fail or inconclusive.

    A candidate that was run on several sets is gated on each, and the worst result is returned.
    """
    from flywheel.regression.gate import gate, gated_sets

    run = _run_reference(run)
    sets = [cases] if cases or baseline else gated_sets(workspace, str(run))
    results = (gate(workspace, run, baseline=baseline, set_reference=s, contract=contract, smoke=smoke) for s in sets)
    return max(results, key=lambda result: ("pass", "inconclusive", "fail").index(result.verdict))


def fix(
    workspace: Workspace,
    cluster: str,
    *,
    budget: int | None = None,
    export: bool = False,
    answers: str | Path | None = None,
) -> Fix:
    """Look for a small edit that mends a cluster, in at most `budget` requests to the baseline's candidate.

    The model of [judge] proposes, or the batch output `answers`. With neither, or `export`, only the brief is written.
    """
    require_extra("server")
    from flywheel.fixing.stage import fix_cluster

    _require_positive(budget=budget)
    if export and answers:
        raise FlywheelError("An export tries no edit. Drop `export` or `answers`.")
    path = Path(answers) if answers else None
    return fix_cluster(workspace, cluster, budget=budget, export=export, answers=path, refuse=say)


def cluster_outcome(
    workspace: Workspace,
    cluster: str,
    run: str | Path | RunHeader,
    *,
    cases: str | Path | None = None,
    baseline: str | Path | None = None,
    contract: str | None = None,
) -> Outcome:
    """What a run, or a candidate's latest, mended in a cluster and broke anywhere. Only `gate` passes a candidate."""
    from flywheel.fixing.changes import outcome_of
    from flywheel.fixing.split import split_cluster

    split = split_cluster(workspace, cluster, load_set(workspace, cases))
    return outcome_of(workspace, split, _run_reference(run), baseline, contract)


def _run_reference(run: str | Path | RunHeader) -> str | Path:
    return run if isinstance(run, str | Path) else run.id


def _listed(names: Iterable[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _refuse_frame(source: object) -> None:
    if hasattr(source, "columns"):  # iterating over it would give the columns' names
        raise FlywheelError('A data frame is not a list of rows. Pass frame.to_dict("records"), or table.to_pylist().')


def _require_positive(**counts: int | None) -> None:
    for name, count in counts.items():
        if count is not None and count < 1:
            raise FlywheelError(f"{name} is {count}. Give a whole number from 1, or None.")
