"""The gate as a test, for pytest or unittest. It belongs to the API's layer, and no other module imports it."""

from pathlib import Path

from flywheel import api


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
    workspace = api.open_workspace(home)
    run = api.run(workspace, candidate, cases=cases, smoke=smoke, extend_baseline=baseline is None)
    result = api.gate(workspace, candidate, cases=cases or run.set_name, baseline=baseline, smoke=smoke)
    if result.verdict != "pass":
        from flywheel.regression.reports import as_text

        raise AssertionError(as_text(result))
