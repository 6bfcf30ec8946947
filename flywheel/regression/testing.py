"""The gate as a test, for pytest or unittest."""

from pathlib import Path

from flywheel.regression.baseline import extend_baseline
from flywheel.regression.gate import gate
from flywheel.regression.reports import as_text
from flywheel.regression.runner import Selection, run_candidate
from flywheel.workspace import Workspace


def assert_no_regression(
    candidate: str,
    *,
    cases: str | Path | None = None,
    baseline: str | Path | None = None,
    smoke: bool = False,
    home: str | Path | None = None,
) -> None:
    """Run a candidate of the workspace `home`, and raise AssertionError with the report unless the gate passes."""
    __tracebackhide__ = True
    workspace = Workspace(Path(home) if home else None)
    run = run_candidate(workspace, candidate, cases, Selection(smoke=smoke))
    if baseline is None:
        extend_baseline(workspace, run)
    result = gate(workspace, candidate, baseline=baseline, set_reference=cases or run.set_name, smoke=smoke)
    if result.verdict != "pass":
        raise AssertionError(as_text(result))
