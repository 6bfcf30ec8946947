"""`flywheel fix`: a brief, a search on the seen part, and one test of the best edit on the whole set."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from flywheel.core.errors import FlywheelError
from flywheel.core.files import write_atomically
from flywheel.fixing.brief import Brief, write_brief
from flywheel.fixing.changes import Outcome, outcome_of, results_of
from flywheel.fixing.proposals import Proposal, diff_of, question, read_proposals, setting_of
from flywheel.fixing.results import DIFF, RESULT, EditTest, SearchResult, save_result
from flywheel.fixing.search import Runner, Search, Trial, name_prefix
from flywheel.fixing.split import Split, split_cluster
from flywheel.models.completions import ask, read_batch_output, write_batch
from flywheel.models.llm import ProviderError
from flywheel.regression.baseline import has_baseline, load_baseline
from flywheel.regression.erasure_notices import Notices, erasure_notices
from flywheel.regression.fingerprints import staleness
from flywheel.regression.fix_files import note_split
from flywheel.regression.gate import gate_run
from flywheel.regression.prompts import with_prompt_read
from flywheel.regression.runs import Run, list_runs
from flywheel.regression.sets import SetVersion, load_set
from flywheel.settings.regression import Candidate
from flywheel.workspace import Workspace

TRIAL_REQUESTS = 500  # by default, beside the last run
_ROUNDS = 3
_SETTING = "edit.toml"
Refuse = Callable[[str], None]


@dataclass(frozen=True)
class Fix:
    """`diff` may hold scrubbed trace text. It and the fields after it are set if an edit helped on the seen part."""

    cluster: str
    folder: str
    seen_cases: int
    unseen_cases: int
    lacking_conversations: int  # how many more the unseen part needs for any proof
    is_searched: bool = False
    trials: list[Trial] = field(default_factory=list)
    requests: int = 0
    diff: str | None = None
    outcome: Outcome | None = None
    tests: int = 0  # how often this cluster's unseen part has tested an edit
    p_value: float | None = None  # of the gain on the unseen part, allowing for those tests
    verdict: str | None = None  # the gate's, on the whole set
    reasons: list[str] = field(default_factory=list)
    is_proven: bool = False


def fix_cluster(
    workspace: Workspace, cluster: str, *, budget: int | None, export: bool, answers: Path | None, refuse: Refuse
) -> Fix:
    with workspace.exclusively("fix"), erasure_notices(workspace) as notices:
        with notices.between_erasures():
            cases = load_set(workspace)
        intact = partial(_intact, notices, cases)
        split = split_cluster(workspace, cluster, cases)
        if not split.seen.members:
            raise FlywheelError(
                f"All {len(split.members)} cases of cluster {cluster} are in the unseen part, so there is none to "
                "learn from. A fine-tuning export takes the seen part away. Have people correct more of its steps, "
                "then run `flywheel promote`."
            )
        baseline = load_baseline(workspace, cases.name) if has_baseline(workspace, cases.name) else None
        known = workspace.settings.regression.candidates.get(baseline.header.candidate) if baseline else None
        base = with_prompt_read(known, workspace.home) if known else Candidate(model="")
        before = results_of(workspace, baseline, split.seen.members + split.seen.others) if baseline else {}
        brief = write_brief(workspace, split.seen, base, before)
        with intact():
            folder = _write_brief(workspace, split, brief)
        fix = Fix(cluster, str(folder), len(split.seen.members), len(split.unseen.members), _lacking(workspace, split))
        if export or not (answers or workspace.settings.judge.model):
            return fix

        if base.is_application:
            raise FlywheelError(
                f"The baseline is an application, whose prompts no edit reaches. Read {folder}/brief.md, change its "
                f"prompts in another candidate, and run `flywheel run CANDIDATE --cluster {cluster}`."
            )
        baseline = _current_baseline(workspace, split)
        last_run = len(cases.cases) * workspace.settings.regression.repeats
        budget = budget or last_run + TRIAL_REQUESTS
        search = Search(Runner(workspace, cluster, base, cases.version, intact), split.seen, before, budget - last_run)
        _check_worth_searching(search, budget, last_run)
        if answers:
            search.try_all(_proposals_in(answers, cluster, brief, refuse))
        else:
            _search_live(workspace, search, brief, refuse)
        with intact():
            for name in (RESULT, DIFF, _SETTING):
                (folder / name).unlink(missing_ok=True)
        fix = replace(fix, is_searched=True, trials=search.trials, requests=budget - last_run - search.budget)
        if search.best:
            fix = _tested(fix, search.runner, search.best.edits, split, brief, baseline)
        result = SearchResult(baseline=baseline.header.id, edits_tried=len(fix.trials), test=_test_of(fix))
        with intact():
            save_result(folder, result)
        return fix


def _test_of(fix: Fix) -> EditTest | None:
    if fix.outcome is None or fix.p_value is None or fix.verdict is None:
        return None
    return EditTest(
        run=fix.outcome.run,
        unseen_cases=fix.outcome.unseen.cases,
        right_before=fix.outcome.unseen.right_before,
        right=fix.outcome.unseen.right,
        broken=len(fix.outcome.whole.broken),
        p_value=fix.p_value,
        verdict=fix.verdict,
        is_proven=fix.is_proven,
    )


@contextmanager
def _intact(notices: Notices, cases: SetVersion) -> Iterator[None]:
    """The brief and the edits may quote any case, and the trials are compared case by case."""
    with notices.between_erasures():
        if any(map(notices.took, cases.cases)):
            raise FlywheelError("An erasure took cases that this fix was working with. Run the same command again.")
        yield


def _lacking(workspace: Workspace, split: Split) -> int:
    """At best, n mended conversations have a p-value of 2⁻ⁿ, which a first test doubles."""
    needed = math.ceil(math.log2(2 / workspace.settings.regression.gate.false_alarm_rate))
    return max(0, needed - len({case.conversation_id for case in split.unseen.members}))


def _write_brief(workspace: Workspace, split: Split, brief: Brief) -> Path:
    seen, unseen = ([case.id for case in part.members] for part in (split.seen, split.unseen))
    sources = {case.conversation_id for case in split.seen.members + split.seen.others}
    folder = note_split(workspace, split.cluster, split.cases.version, seen, unseen, sources)
    write_atomically(folder / "brief.md", brief.text.encode(errors="replace"))
    write_batch(folder / "requests.jsonl", workspace.settings.judge, [(f"fix-{split.cluster}", question(brief))])
    return folder


def _current_baseline(workspace: Workspace, split: Split) -> Run:
    """Edits are made to the baseline's candidate, and compared with its replies."""
    baseline = load_baseline(workspace, split.cases.name)
    name, asked = baseline.header.candidate, baseline.by_case()
    again = f"Run `flywheel run {name}`, then `flywheel baseline set {name}`."
    if name not in workspace.settings.regression.candidates:
        raise FlywheelError(f"The baseline's candidate {name} is not in {workspace.settings_path}. Add it again.")
    if reason := staleness(workspace, baseline.header):
        raise FlywheelError(f"{reason} {again}")
    if missing := sum((case.id, case.question) not in asked for case in split.cases.cases):
        raise FlywheelError(f"The baseline lacks {missing} cases of {split.cases.name}. {again}")
    return baseline


def _check_worth_searching(search: Search, budget: int, last_run: int) -> None:
    if not search.faults:
        raise FlywheelError(
            "The baseline gets none of the cluster's seen cases wrong, so no edit can show a gain. Check that its "
            "candidate is what runs in production, raise regression.repeats, or have people correct more steps."
        )
    if not search.runner.workspace.settings.judge.model and all(case.lacks_answer for case in search.seen.members):
        raise FlywheelError(
            "None of the cluster's seen cases has a correction, so no new reply could be known to be right. Have "
            "people correct some and run `flywheel promote`, or set a model under [judge]."
        )
    if search.budget < search.trial_cost:
        raise FlywheelError(
            f"A budget of {budget} requests is too small: one trial takes {search.trial_cost}, and the last run "
            f"{last_run}. Give at least {search.trial_cost + last_run}."
        )


def _proposals_in(path: Path, cluster: str, brief: Brief, refuse: Refuse) -> list[Proposal]:
    answers = [answer for custom_id, answer in read_batch_output(path) if custom_id == f"fix-{cluster}"]
    if not answers:
        raise FlywheelError(
            f"{path}: no line has the custom_id fix-{cluster}. Give the output of this cluster's batch."
        )
    if proposals := [proposal for answer in answers for proposal in read_proposals(answer, brief, refuse)]:
        return proposals
    raise FlywheelError(f"{path}: no proposal is usable. Send the batch again.")


def _search_live(workspace: Workspace, search: Search, brief: Brief, refuse: Refuse) -> None:
    refused: list[str] = []
    for _ in range(_ROUNDS):
        search.runner.check_intact()
        try:
            answer = ask(workspace.settings.judge, question(brief, [*map(str, search.trials), *refused]))
        except ProviderError as error:
            problem = f"The judge's model gave no answer: {error}. Check [judge] in {workspace.settings_path}."
            if not search.best:
                raise FlywheelError(problem) from None
            return refuse(problem)
        refused = []
        proposals = read_proposals(answer, brief, refused.append)
        for problem in refused:
            refuse(problem)
        search.try_all(proposals)
        if search.is_over:
            return None
    return None


def _tested(fix: Fix, runner: Runner, proposal: Proposal, split: Split, brief: Brief, baseline: Run) -> Fix:
    workspace, diff = runner.workspace, diff_of(proposal, brief)
    with runner.intact():
        for name, text in ((DIFF, diff), (_SETTING, setting_of([*runner.base.edits, *proposal]))):
            write_atomically(Path(fix.folder) / name, text.encode(errors="replace"))
    run = runner.run(proposal)
    outcome, gated = outcome_of(workspace, split, run.header.id), gate_run(workspace, run, baseline, split.cases)
    tests = sum(header.candidate.startswith(name_prefix(fix.cluster)) for header in list_runs(workspace))
    # Test n gets 1 / (n (n + 1)) of the error rate. These shares add up to 1, however often someone tries.
    p_value = min(1.0, outcome.unseen.p_value * tests * (tests + 1))
    is_shown = p_value <= workspace.settings.regression.gate.false_alarm_rate
    return replace(
        fix,
        requests=fix.requests + len(run.attempts),
        diff=diff,
        outcome=outcome,
        tests=tests,
        p_value=p_value,
        verdict=gated.verdict,
        reasons=list(gated.decision.reasons),
        is_proven=is_shown and gated.verdict == "pass",
    )
