"""Trying proposals as candidates. The search is handed the seen part, and no other case."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from copy import copy
from dataclasses import dataclass, field

from flywheel.core.progress import say
from flywheel.fixing.changes import Change, Results, change_on, is_right, results_of
from flywheel.fixing.proposals import Proposal, setting_of, size_of
from flywheel.fixing.split import Part
from flywheel.regression.cases import Case, digest
from flywheel.regression.runner import Selection, run_candidate
from flywheel.regression.runs import Run, load_run
from flywheel.settings.regression import Candidate
from flywheel.workspace import Workspace

_MOST_CASES = 30  # of the cluster in one trial, and as many others


@dataclass(frozen=True)
class Trial:
    edits: Proposal
    change: Change
    breaks_critical: bool

    def __str__(self) -> str:
        return f"{setting_of(self.edits)}Result: {self.change}"


@dataclass(frozen=True)
class Runner:
    """Runs the baseline's candidate with further edits. flywheel.toml stays as it is."""

    workspace: Workspace
    cluster: str
    base: Candidate
    set_version: str
    intact: Callable[[], AbstractContextManager[None]]  # raises once an erasure has taken a case of the set

    def check_intact(self) -> None:
        with self.intact():
            pass

    def run(self, proposal: Proposal, cases: Sequence[Case] = ()) -> Run:
        """On these cases, or else on the whole set."""
        candidate = self.base.model_copy(update={"edits": [*self.base.edits, *proposal]})
        name = f"{name_prefix(self.cluster, is_trial=bool(cases))}{digest(setting_of(candidate.edits))[:6]}"
        workspace, settings = copy(self.workspace), self.workspace.settings
        regression = settings.regression.model_copy(update={"candidates": {name: candidate}})
        workspace.settings = settings.model_copy(update={"regression": regression})
        selection = Selection(case_ids={case.id for case in cases})
        # Most trials are thrown away, so their replies are not worth people's time.
        self.check_intact()
        header = run_candidate(workspace, name, self.set_version, selection, ask_for_review=not cases)
        with self.intact():
            return load_run(workspace, header)


def name_prefix(cluster: str, *, is_trial: bool = False) -> str:
    return f"{'trial' if is_trial else 'fix'}-{cluster}-"


@dataclass
class Search:
    runner: Runner
    seen: Part
    before: Results
    budget: int  # the requests that are left
    trials: list[Trial] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._repeats = self.runner.workspace.settings.regression.repeats
        self._members = self.seen.members[:_MOST_CASES]
        self._guards = [case for case in self.seen.others if is_right(self.before[case.id])][:_MOST_CASES]

    @property
    def trial_cost(self) -> int:
        return (len(self._members) + len(self._guards)) * self._repeats

    @property
    def faults(self) -> int:
        return sum(bool(self.before[case.id].failures) for case in self._members)

    @property
    def best(self) -> Trial | None:
        """The largest gain, and of equal gains the smallest edit."""
        useful = [trial for trial in self.trials if trial.change.gain > 0 and not trial.breaks_critical]
        return max(useful, key=lambda trial: (trial.change.gain, -size_of(trial.edits)), default=None)

    @property
    def is_over(self) -> bool:
        return self.budget < self.trial_cost or self._best_gain == self.faults

    @property
    def _best_gain(self) -> int:
        return self.best.change.gain if self.best else 0

    def try_all(self, proposals: Sequence[Proposal]) -> None:
        for proposal in proposals:
            if not self.is_over and all(proposal != trial.edits for trial in self.trials):
                self.trials.append(trial := self._try(proposal))
                say(f"Edit {len(self.trials)}, on seen cases: {trial.change}")

    def _try(self, proposal: Proposal) -> Trial:
        after = dict(self._ask(proposal, self._members))
        # The other cases can only lower a gain, so an edit that is behind already is spared them.
        if self._guards and change_on(self._members, self.before, after).gain >= max(self._best_gain, 1):
            after |= self._ask(proposal, self._guards)
        cases = self._members + self._guards
        is_unsafe = any(case.critical and case.id in after and not is_right(after[case.id]) for case in cases)
        return Trial(proposal, change_on(cases, self.before, after), is_unsafe)

    def _ask(self, proposal: Proposal, cases: Sequence[Case]) -> Results:
        self.budget -= len(cases) * self._repeats
        return results_of(self.runner.workspace, self.runner.run(proposal, cases), cases)
