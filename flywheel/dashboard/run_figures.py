"""A run's scores in words and figures, beside the baseline's."""

from flywheel.dashboard import formats
from flywheel.dashboard.run_history import StoredRun

_QUALITIES = {
    "pass_rate": "Pass rate",
    "exact_match": "Exact match",
    "tool_selection": "Tool selection",
    "argument_f1": "Arguments (F1)",
    "safety": "Safe writes",
    "hallucination_rate": "Invented values or tools",
    "false_call_rate": "Calls where none was due",
}


def figures_beside(run: StoredRun, baseline: StoredRun | None) -> list[tuple[str, str, str, str]]:
    """The kind of case if it is of one, a title, the baseline's figure and the run's."""
    after, before = _named_figures(run), _named_figures(baseline) if baseline else {}
    return [(*key, before.get(key, formats.UNDEFINED), figure) for key, figure in after.items()]


def _named_figures(run: StoredRun) -> dict[tuple[str, str], str]:
    quality = run.quality
    figures = {("", title): formats.percent(quality.get(name)) for name, title in _QUALITIES.items()}
    if (tries := run.header.repeats) > 1:
        figures["", f"Passes in one of {tries} tries"] = formats.percent(quality["pass_at_k"].get(str(tries)))
        figures["", f"Passes in all {tries} tries"] = formats.percent(quality["pass_all_k"].get(str(tries)))
    for kind, values in quality.get("kinds", {}).items():
        for name, value in values.items():
            key = f"{formats.words(kind)} cases", formats.words(name.removesuffix("_ms"))
            if name.endswith("_rate"):
                figures[key] = formats.percent(value)
            elif value is not None:
                figures[key] = f"{value:,.0f} ms" if name.endswith("_ms") else f"{round(value, 2):,g}"
    return {key: figure for key, figure in figures.items() if figure != formats.UNDEFINED}
