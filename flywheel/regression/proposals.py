"""Sending a run's valid but different answers to review. Accepted ones join their cases at the next promotion."""

from flywheel.regression.results import score_run, scorer_for
from flywheel.regression.runs import RunHeader, find_run
from flywheel.regression.sets import has_version, load_set
from flywheel.review import alternatives
from flywheel.workspace import Workspace


def propose_alternatives(workspace: Workspace, run: RunHeader) -> int:
    """Queue them for the next `review push`, and count the new ones. An exported set has no steps to review."""
    if not has_version(workspace, run.set_version):
        return 0
    cases = load_set(workspace, run.set_version).cases
    results = score_run(find_run(workspace, run.id), cases, scorer_for(workspace, run.contract)).values()
    proposals = [(result.case.provenance.step_id or "", calls) for result in results for calls in result.unjudged()]
    return alternatives.ask(workspace, proposals) if proposals else 0
