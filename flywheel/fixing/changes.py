"""What a run mended and what it broke, against the baseline."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from flywheel.core.escaping import printable
from flywheel.fixing.split import Split
from flywheel.regression.baseline import load_baseline
from flywheel.regression.cases import Case
from flywheel.regression.fingerprints import staleness
from flywheel.regression.paired import Drop
from flywheel.regression.results import CaseResult, contract_for, score_run, scorer_for
from flywheel.regression.runs import Run, find_run, find_whole_run
from flywheel.workspace import Workspace

Results = Mapping[str, CaseResult]
_IDS_SHOWN = 10


@dataclass(frozen=True)
class Change:
    """Counts are over the cases that both runs were asked. A case is right if every try passed."""

    cases: int
    not_run: int
    right_before: int
    right: int
    wrong: int
    unjudged: int  # or unanswered
    mended: list[str]  # wrong before, and right
    broken: list[str]  # right before, and wrong
    in_doubt: list[str]  # right before, and unjudged
    p_value: float  # of so large a gain by chance, with conversations as units

    @property
    def gain(self) -> int:
        return len(self.mended) - len(self.broken) - len(self.in_doubt)

    def __str__(self) -> str:
        return (
            f"{self.right} of {self.cases} right (baseline {self.right_before}), {self.wrong} wrong, "
            f"{self.unjudged} unjudged; {len(self.mended)} mended, {len(self.broken)} broken"
            + f"; {self.not_run} not run"
            * bool(self.not_run)
        )


@dataclass(frozen=True)
class Outcome:
    cluster: str
    run: str
    seen: Change
    unseen: Change
    others: Change  # the rest of the set
    whole: Change
    stale: str | None

    def __str__(self) -> str:
        lines = [
            f"Cluster {self.cluster}, run {self.run}",
            f"  Unseen part:  {self.unseen}",
            f"  Seen part:    {self.seen}",
            f"  Other cases:  {self.others}",
            f"  Whole set:    {self.whole}",
        ]
        for title, ids in (("Broken", self.whole.broken), ("Right before, and unjudged", self.whole.in_doubt)):
            if ids:
                lines.append(f"  {title}: {printable(' '.join(ids[:_IDS_SHOWN]))}" + " ..." * (len(ids) > _IDS_SHOWN))
        return "\n".join([*lines, *([f"  {self.stale} Run it again."] if self.stale else [])])


def is_right(result: CaseResult) -> bool:
    return result.passes == len(result.attempts)


def change_on(cases: Sequence[Case], before: Results, after: Results) -> Change:
    both = [(case, before[case.id], after[case.id]) for case in cases if case.id in before and case.id in after]
    mended = [case for case, old, new in both if old.failures and is_right(new)]
    lost = [case for case, old, new in both if is_right(old) and not is_right(new)]
    gains = [(case.conversation_id, 1.0) for case in mended] + [(case.conversation_id, -1.0) for case in lost]
    right, wrong = sum(is_right(new) for _, _, new in both), sum(bool(new.failures) for _, _, new in both)
    return Change(
        cases=len(both),
        not_run=len(cases) - len(both),
        right_before=sum(is_right(old) for _, old, _ in both),
        right=right,
        wrong=wrong,
        unjudged=len(both) - right - wrong,
        mended=[case.id for case in mended],
        broken=[case.id for case in lost if after[case.id].failures],
        in_doubt=[case.id for case in lost if not after[case.id].failures],
        p_value=Drop.of(gains).p_value() if gains else 1.0,
    )


def results_of(workspace: Workspace, run: Run, cases: Sequence[Case], contract: str | None = None) -> Results:
    return score_run(run, cases, scorer_for(workspace, contract_for(workspace, contract)))


def outcome_of(
    workspace: Workspace, split: Split, run: str | Path, baseline: str | Path | None = None, contract: str | None = None
) -> Outcome:
    """Of a run, or of a candidate's latest, however small. It is no verdict: only the gate passes a candidate."""
    name, cases = split.cases.name, split.cases.cases
    found = find_run(workspace, run, name)
    reference = find_whole_run(workspace, baseline, name) if baseline else load_baseline(workspace, name)
    contract = contract or found.header.contract_option
    before, after = (results_of(workspace, each, cases, contract) for each in (reference, found))
    others = split.seen.others + split.unseen.others
    parts = (split.seen.members, split.unseen.members, others, split.members + others)
    seen, unseen, rest, whole = (change_on(part, before, after) for part in parts)
    return Outcome(split.cluster, found.header.id, seen, unseen, rest, whole, staleness(workspace, found.header))
