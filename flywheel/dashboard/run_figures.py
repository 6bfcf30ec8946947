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


def figures_beside(run: StoredRun, baseline: StoredRun | None) -> list[tuple[str, str, str]]:
    """A title, the baseline's figure and the run's."""
    after, before = _named_figures(run), _named_figures(baseline) if baseline else {}
    return [(title, before.get(title, formats.UNDEFINED), figure) for title, figure in after.items()]


def _named_figures(run: StoredRun) -> dict[str, str]:
    quality = run.quality
    figures = {title: formats.percent(quality.get(name)) for name, title in _QUALITIES.items()}
    if (tries := run.header.repeats) > 1:
        figures[f"Passes in one of {tries} tries"] = formats.percent(quality["pass_at_k"].get(str(tries)))
        figures[f"Passes in all {tries} tries"] = formats.percent(quality["pass_all_k"].get(str(tries)))
    for kind, values in quality.get("kinds", {}).items():
        for name, value in values.items():
            title = f"{formats.words(kind)}: {name.removesuffix('_ms').replace('_', ' ')}"
            if name.endswith("_rate"):
                figures[title] = formats.percent(value)
            elif value is not None:
                figures[title] = f"{value:,.0f} ms" if name.endswith("_ms") else f"{round(value, 2):,g}"
    return {title: figure for title, figure in figures.items() if figure != formats.UNDEFINED}
