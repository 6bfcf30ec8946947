"""Replaying a set version against a candidate."""

import platform
import secrets
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import dataclass
from datetime import timedelta
from importlib.metadata import version
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from flywheel.core.clock import now
from flywheel.core.errors import FlywheelError, UnavailableError
from flywheel.core.garbage import less_garbage_collection
from flywheel.core.plugins import load_named
from flywheel.core.progress import progress, say
from flywheel.models.llm import Model, open_connector
from flywheel.regression.candidate_inputs import watching
from flywheel.regression.cases import STEP, Case, digest, hash_fraction
from flywheel.regression.dispatch import Dispatcher
from flywheel.regression.erasure_notices import erasure_notices
from flywheel.regression.fingerprints import add_inputs, changed_input, fingerprint_of
from flywheel.regression.journal import Journal
from flywheel.regression.kinds import kind_of
from flywheel.regression.prompts import check_changes, check_edits, check_tool_descriptions, with_prompt_read
from flywheel.regression.results import contract_for, score_run, scorer_for, summarise_run
from flywheel.regression.runs import Attempt, Run, RunHeader, Subset, read_run, runs_folder, write_run
from flywheel.regression.sets import FORMAT, SetVersion, has_version, load_set
from flywheel.regression.settling import ask_judge, ask_people, baseline_results
from flywheel.scoring.contract import SHIPPED
from flywheel.settings.regression import Candidate
from flywheel.store.contents import encode
from flywheel.workspace import Workspace

# An unfinished run resumes on the day it started, or this soon after. Tomorrow's run asks again.
_RESUME_WITHIN = timedelta(hours=6)
_NOT_STORED = {"system_prompt", "tool_descriptions", "edits", "prompts", "command"}  # a command may hold a key


@dataclass(frozen=True)
class Selection:
    """Which cases of a set to run. By default, all."""

    smoke: bool = False
    limit: int | None = None
    max_characters: int | None = None  # of messages and tools as JSON, for a model with a small context
    case_ids: Collection[str] = ()

    def apply(self, cases: SetVersion, smoke_size: int) -> tuple[list[Case], Subset]:
        if unknown := set(self.case_ids) - {case.id for case in cases.cases}:
            raise FlywheelError(f"The set has no case {min(unknown)}. `flywheel set show` lists its cases.")
        chosen = cases.smoke(smoke_size) if self.smoke else cases.cases
        if self.case_ids:
            chosen = [case for case in chosen if case.id in self.case_ids]
        if self.max_characters is not None:
            chosen = [case for case in chosen if len(encode([case.messages, case.tools])) <= self.max_characters]
        if self.limit is not None:
            chosen = sorted(chosen, key=lambda case: hash_fraction(case.id))[: self.limit]
        if not chosen:
            raise FlywheelError(f"None of the {len(cases.cases)} cases of {cases.name} is left to run. Select more.")
        return chosen, "smoke" if self.smoke else "all" if len(chosen) == len(cases.cases) else "some"


def candidate_names(workspace: Workspace) -> list[str]:
    if not workspace.settings.regression.candidates:
        raise FlywheelError(
            f"{workspace.settings_path} has no candidate. Add a table [regression.candidates.NAME] with a model, "
            "and a base_url unless it is OpenAI's."
        )
    return list(workspace.settings.regression.candidates)


@less_garbage_collection()
def run_candidate(
    workspace: Workspace,
    name: str,
    set_reference: str | Path | None = None,
    selection: Selection | None = None,
    *,
    repeats: int | None = None,
    contract: str | None = None,
    ask_for_review: bool = True,
) -> RunHeader:
    """Run one candidate, or resume its interrupted run. Raises UnavailableError if its server is down."""
    settings = workspace.settings.regression
    if name not in (names := candidate_names(workspace)):
        raise FlywheelError(f"'{name}' is not a candidate in {workspace.settings_path}. Use: {', '.join(names)}.")
    candidate = with_prompt_read(settings.candidates[name], workspace.home)
    rules = contract_for(workspace, contract)
    with workspace.exclusively(f"run-{name}"), erasure_notices(workspace) as notices:
        with notices.between_erasures():
            cases = load_set(workspace, set_reference)
        check_tool_descriptions(workspace, name, cases)
        check_changes(candidate, cases)
        check_edits(workspace, name, candidate, cases)
        chosen, subset = (selection or Selection()).apply(cases, settings.sets.smoke_size)
        for kind in sorted({case.kind for case in chosen} - {STEP}):
            alike = [case for case in chosen if case.kind == kind]
            kind_of(alike[0]).check(workspace, alike)
        header = RunHeader(
            format=FORMAT,
            id=f"{now():%Y%m%d-%H%M%S}-{name}-{secrets.token_hex(2)}",
            candidate=name,
            settings=_settings_to_store(candidate),
            set_name=cases.name,
            set_version=cases.version,
            subset=subset,
            repeats=repeats or settings.repeats,
            contract=rules,
            contract_option=str(Path(contract).resolve()) if contract and contract not in SHIPPED else contract,
            fingerprint=fingerprint_of(candidate),
            versions=_versions(candidate, chosen),
            started_at=now(),
        )
        job = [name, cases.name, subset, fingerprint_of(candidate).model_dump()]
        path = runs_folder(workspace) / f"{digest(job)}.partial"
        with notices.between_erasures():
            run, failed_before = _resumed(workspace, path, header, chosen)
        journal = Journal(path, run, notices)
        journal.save()
        with (
            _recording_inputs(workspace, candidate, journal) as note,
            _opened(workspace, candidate, cases, journal) as model,
        ):
            note()
            _ask_remaining(workspace, journal, candidate, model, chosen, failed_before)
        _finish(workspace, journal, chosen, ask_for_review)
    return run.header


@contextmanager
def _recording_inputs(workspace: Workspace, candidate: Candidate, journal: Journal) -> Iterator[Callable[[], None]]:
    """Write what a Python candidate has loaded into the journal, when asked and at the end."""
    if candidate.provider != "python" or not (fingerprint := journal.run.header.fingerprint):
        yield lambda: None
        return
    with watching(candidate.model) as inputs:

        def note() -> None:
            add_inputs(fingerprint, inputs, workspace.home)
            journal.save()

        try:
            yield note
        finally:
            note()


def _resumed(workspace: Workspace, journal: Path, header: RunHeader, cases: Sequence[Case]) -> tuple[Run, set[str]]:
    """The run with the replies that it already has, and the cases that ended in a provider error."""
    run, failed_before = Run(header, []), set()
    if journal.exists() and _can_resume(workspace, (earlier := read_run(journal)).header):
        wanted = {(case.id, case.question) for case in cases}
        answered = [attempt for attempt in earlier.attempts if attempt.reply]
        run.attempts.extend(a for a in answered if (a.case_id, a.question) in wanted and a.repeat < header.repeats)
        unfinished = (attempt.cost or 0 for attempt in earlier.attempts if not attempt.reply)
        header.abandoned_cost = earlier.header.abandoned_cost + sum(unfinished)
        if run.attempts:
            header.id, header.started_at = earlier.header.id, earlier.header.started_at
            header.fingerprint = earlier.header.fingerprint
            failed_before = {attempt.case_id for attempt in earlier.attempts if attempt.error}
            say(f"Resuming the run of {header.candidate}, which has {len(run.attempts)} replies.")
    return run, failed_before


def _can_resume(workspace: Workspace, header: RunHeader) -> bool:
    is_recent = header.started_at.date() == now().date() or now() - header.started_at < _RESUME_WITHIN
    return is_recent and header.fingerprint is not None and not changed_input(header.fingerprint, workspace.home)


def _ask_remaining(
    workspace: Workspace,
    journal: Journal,
    candidate: Candidate,
    model: Model,
    cases: Sequence[Case],
    failed_before: set[str],
) -> None:
    run = journal.run
    name, repeats = run.header.candidate, run.header.repeats
    done = {(attempt.case_id, attempt.repeat) for attempt in run.attempts}
    jobs = [(case, repeat) for repeat in range(repeats) for case in cases if (case.id, repeat) not in done]
    with progress(name, "attempts", total=len(jobs)) as bar:

        def record(attempt: Attempt) -> None:
            journal.append(attempt)
            bar.update()

        spent = run.header.abandoned_cost + sum(attempt.cost or 0 for attempt in run.attempts)
        Dispatcher(workspace, name, candidate, model, record, journal.notices.took).ask_all(jobs, spent, failed_before)
    if run.attempts and not any(attempt.reply for attempt in run.attempts):
        advice = "Check the candidate's parameters, or try --max-characters if its context is small."
        raise UnavailableError(
            f"The candidate {name} answered no request: {run.attempts[0].error}. "
            + (
                f"Any output of a crash is in {journal.path}."
                if candidate.is_application
                else f"The server's own words are in {journal.path}. {advice}"
            )
        )


def _finish(workspace: Workspace, journal: Journal, cases: Sequence[Case], ask_for_review: bool) -> None:
    run, header = journal.run, journal.run.header
    run.attempts.sort(key=lambda attempt: (attempt.case_id, attempt.repeat))
    scorer = scorer_for(workspace, header.contract)
    results, erased_before = score_run(run, cases, scorer), journal.erased_replies
    with journal.notices.between_erasures():
        baseline = baseline_results(workspace, header.set_name, results, scorer)
    has_opinions = ask_judge(workspace, results, baseline, journal.notices.took)
    with journal.up_to_date():
        if not run.attempts:
            journal.path.unlink()
            raise FlywheelError(f"Every case of this run of {header.candidate} was erased meanwhile. Run it again.")
        if has_opinions or journal.erased_replies > erased_before:
            results = score_run(run, cases, scorer)
        header.summary = summarise_run(list(results.values()), header.contract, header.repeats)
        if header.abandoned_cost:
            header.summary["cost"] = header.abandoned_cost + (header.summary["cost"] or 0)
        header.versions["served_models"] = sorted({a.reply.model for a in run.attempts if a.reply and a.reply.model})
        header.finished_at, header.requests = now(), len(run.attempts)
        if ask_for_review and has_version(workspace, header.set_version):  # an exported set has no steps here to review
            ask_people(workspace, header.candidate, results, baseline)
        write_run(runs_folder(workspace) / f"{header.id}.jsonl", run)
        journal.path.unlink()
    if erased := sum(map(journal.notices.took, cases)):
        say(f"Cases that an erasure took out of this run: {erased:,}.")


def _settings_to_store(candidate: Candidate) -> dict[str, Any]:
    settings = candidate.model_dump(mode="json", exclude_none=True, exclude=_NOT_STORED)
    if candidate.base_url:  # a password or a query may hold a key
        url = urlsplit(candidate.base_url)
        settings["base_url"] = f"{url.scheme}://{url.netloc.rpartition('@')[2]}{url.path}"
    return settings


def _versions(candidate: Candidate, cases: Sequence[Case]) -> dict[str, Any]:
    tool_lists = {id(case.tools): case.tools for case in cases}
    return {
        "model": candidate.model,
        "prompt": "as recorded" if candidate.system_prompt is None else digest(candidate.system_prompt)[:12],
        "tools": digest([sorted(map(digest, tool_lists.values())), candidate.tool_descriptions])[:12],
        **({"edits": digest([edit.model_dump() for edit in candidate.edits])[:12]} if candidate.edits else {}),
        "flywheel": version("trace-flywheel"),
        "environment": {
            "python": platform.python_version(),
            "platform": f"{platform.system()} {platform.machine()}",
        },
    }


def _opened(
    workspace: Workspace, candidate: Candidate, cases: SetVersion, journal: Journal
) -> AbstractContextManager[Model]:
    if not candidate.is_application:
        return closing(_open_model(workspace, candidate))
    from flywheel.regression.applications import replaying  # which loads OpenTelemetry

    return replaying(candidate, cases.cases, journal, workspace.home)


def _open_model(workspace: Workspace, candidate: Candidate) -> Model:
    if not workspace.settings.dask.address:
        return open_connector(candidate)
    model: Model = load_named("dask", "model")(workspace, candidate)
    return model
