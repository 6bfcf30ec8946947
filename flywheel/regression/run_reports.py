"""A run's summary as terminal text."""

from typing import Any

from flywheel.core.escaping import printable
from flywheel.regression.early_ends import early_end_lines
from flywheel.regression.runs import RunHeader

_FIGURES_A_LINE = 5


def percent(share: float | None) -> str:
    return "undefined" if share is None else f"{share:.1%}"


def quality_lines(summary: dict[str, Any]) -> list[str]:
    def shares(*names: str) -> str:
        return ", ".join(f"{name.replace('_', ' ')} {percent(summary[name])}" for name in names)

    outcomes = ", ".join(
        f"{count} {outcome.replace('_', ' the ')}"
        for outcome, count in summary["outcomes"].items()
        if count or outcome != "unjudged"
    )
    errors = ", ".join(f"{name} {count}" for name, count in summary["classes"].items())
    unknown = summary.get("rules_not_evaluated")
    errors = f"errors: {errors or 'none'}" + (f"; business rules not evaluated: {unknown}" if unknown else "")
    if not summary.get("judges_calls", True):
        return [f"{outcomes}: {shares('pass_rate')}", errors]
    return [
        f"{outcomes}: {shares('pass_rate', 'exact_match', 'score')}",
        shares("tool_selection", "argument_precision", "argument_recall", "argument_f1"),
        shares("order", "safety", "hallucination_rate", "false_call_rate"),
        errors,
    ]


def _headline(run: RunHeader) -> dict[str, Any]:
    """The figures of the real cases, unless there are only synthetic ones."""
    return run.summary if run.summary["cases"] else run.summary.get("synthetic", run.summary)


def _kind_lines(kind: str, figures: dict[str, float | None]) -> list[str]:
    def shown(name: str, value: float) -> str:
        number = percent(value) if name.endswith("_rate") else f"{value:,.0f} ms" if name.endswith("_ms") else ""
        return f"{name.removesuffix('_rate').removesuffix('_ms').replace('_', ' ')} {number or f'{round(value, 1):g}'}"

    items = [shown(name, value) for name, value in figures.items() if value is not None]
    return [
        f"{'  ' if start else f'{kind}: '}{', '.join(items[start : start + _FIGURES_A_LINE])}"
        for start in range(0, len(items), _FIGURES_A_LINE)
    ]


def run_line(run: RunHeader) -> str:
    summary = _headline(run)
    cases = "cases" if summary is run.summary else "synthetic cases"
    asked = f"{summary['cases']} {cases} of {run.set_name} {run.set_version}, contract {run.contract.title}"
    if _is_outdated(run):
        return f"{run.id}: {asked}. It is of 0.1.0, so `flywheel runs show` must score it again."
    errors = sum(run.summary["provider_errors"].values())
    unscored = f"; not scored: {errors} of {run.requests} tries" if errors else ""
    return f"{run.id}: {percent(summary['pass_rate'])} pass on {asked}{unscored}"


def _is_outdated(run: RunHeader) -> bool:
    """The stored figures of 0.1.0 count replies as right that nobody has judged."""
    return "by_judge" not in run.summary


def run_text(run: RunHeader) -> str:
    if _is_outdated(run):
        return run_line(run)
    summary, latency = run.summary, run.summary["latency_ms"]
    headline = _headline(run)
    lines = [run_line(run), *quality_lines(headline)]
    if run.repeats > 1:
        k = str(run.repeats)
        lines.append(f"pass@{k} {percent(headline['pass_at_k'][k])}, pass^{k} {percent(headline['pass_all_k'][k])}")
    lines += [line for kind, figures in headline.get("kinds", {}).items() for line in _kind_lines(kind, figures)]
    for agent, group in summary.get("agents", {}).items():
        lines.append(f"agent {agent}: {percent(group['pass_rate'])} of {group['cases']} pass")
    if synthetic := summary.get("synthetic"):
        groups = {} if synthetic is headline else {"synthetic cases, counted apart": synthetic}
        groups |= {f"  {origin}": group for origin, group in synthetic["origins"].items()}
        lines += [f"{name}: {percent(group['pass_rate'])} of {group['cases']} pass" for name, group in groups.items()]
    if latency["p50"] is not None:
        tokens = summary["input_tokens"], summary["output_tokens"]
        used = "" if None in tokens else f"; {tokens[0]:,} tokens in, {tokens[1]:,} out"
        cost = "" if summary["cost"] is None else f"; cost {summary['cost']:.4g}"
        lines.append(f"latency p50 {latency['p50']:,.0f} ms, p95 {latency['p95']:,.0f} ms{used}{cost}")
    lines += [
        f"not scored, provider error: {reason}, {count} times" for reason, count in summary["provider_errors"].items()
    ]
    lines += early_end_lines(summary.get("early_ends", {}), run.settings.get("provider"))
    return "\n  ".join(map(printable, lines))
