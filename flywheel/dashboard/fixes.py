"""How far the fix of a cluster has come, and the next thing to do for it."""

import shlex
from dataclasses import dataclass
from functools import cached_property

from flywheel.core.errors import FlywheelError
from flywheel.dashboard.formats import count
from flywheel.dashboard.run_history import History, read_history
from flywheel.dashboard.view import Visit
from flywheel.fixing.results import StoredFix, read_fixes
from flywheel.insights.faults import ClusterRow
from flywheel.regression.sets import PROMOTED, current_versions


@dataclass(frozen=True, slots=True)
class Progress:
    state: str
    tone: str
    text: str
    command: str | None = None
    fix: StoredFix | None = None
    run_url: str | None = None
    is_proven: bool = False


class Fixes:
    def __init__(self, visit: Visit) -> None:
        self._visit = visit
        self.stored: dict[str, StoredFix] = {}
        self.problem, self._has_set = None, False
        try:
            self._has_set = PROMOTED in current_versions(visit.workspace)
            self.stored = read_fixes(visit.workspace)
        except FlywheelError as error:  # a damaged file must not hide the clusters
            self.problem = str(error)

    @cached_property
    def _history(self) -> History:
        return read_history(self._visit.workspace)

    def progress(self, cluster: ClusterRow) -> Progress:
        if cluster.id in self.stored:
            return self.progress_of(self.stored[cluster.id])
        if cluster.entry and cluster.entry.fault != "model":
            return Progress("Not the model’s fault", "neutral", "No edit of the prompt would mend it.")
        if not (cluster.tally.by_people or cluster.tally.by_rule):
            text = "None of its steps is confirmed. A fix is tested on steps that people have reviewed and corrected."
            return Progress("Needs review", "neutral", text, "flywheel review draw --conversations 30")
        if not self._has_set:
            text = "Its confirmed steps must be regression cases before an edit can be tested on them."
            return Progress("Needs cases", "neutral", text, "flywheel promote")
        text = (
            "`flywheel fix` looks for a small edit to the prompt or the tools, and tests it on cases it has not seen."
        )
        return Progress("Not tried", "accent", text, _command(cluster.id))

    def progress_of(self, fix: StoredFix) -> Progress:
        result, again = fix.result, _command(fix.cluster)
        own_edit = f"flywheel run CANDIDATE --cluster {shlex.quote(fix.cluster)}"
        if result is None:
            state = "Edit found" if fix.diff else "Brief written"
            text = f"`runs/fixes/{fix.cluster}/brief.md` has its faults. Make your edit in a candidate, and test that."
            return Progress(state, "accent", text, own_edit, fix)
        if (test := result.test) is None:
            text = f"Of {count(result.edits_tried, 'edit')}, none mended more than it broke. Try one of your own."
            return Progress("No edit helped", "warn", text, own_edit, fix)
        url = self._visit.url("/regression/run", id=test.run) if self._history.find(test.run) else None
        text = (
            f"With the edit, {test.right:,} of {count(test.unseen_cases, 'unseen case')} are right, against "
            f"{test.right_before:,} without it (p = {test.p_value:.2g}). "
            f"It breaks {count(test.broken, 'case')} of the set."
        )
        baseline = self._history.baselines.get(PROMOTED)
        if not baseline or baseline.header.id != result.baseline:
            return Progress("Out of date", "neutral", f"{text} The baseline has changed since.", again, fix, url)
        if test.is_proven:
            return Progress("Proven", "good", f"{text} The gate passes it.", None, fix, url, is_proven=True)
        if test.verdict == "fail":
            return Progress("Fails the gate", "bad", text, own_edit, fix, url)
        text += " A proof takes a clear gain and a pass at the gate, so have people correct more steps."
        return Progress("Not proven", "warn", text, again, fix, url)


def _command(cluster_id: str) -> str:
    return f"flywheel fix {shlex.quote(cluster_id)}"
