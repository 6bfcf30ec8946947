"""The report and the plan in words, for the terminal and for the page."""

import math
import textwrap
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from flywheel.core.escaping import printable
from flywheel.core.tables import table_lines

if TYPE_CHECKING:
    from flywheel.review.report import Report
    from flywheel.statistics.planning import Plan

_WIDTH = 100
_ROWS_IN_TERMINAL = 8
_LONGEST_NAME = 60

_VERDICTS = {
    "meets_target": "meets the target of under {target}",
    "misses_target": "misses the target of under {target}",
    "insufficient_evidence": "not enough evidence to say whether it is under {target}",
}
# Each breakdown's title, and what to call the row that has no name.
_BREAKDOWNS = {
    "by_class": ("Class", "(no class given)"),
    "by_tool": ("Tool", "(no name)"),
    "by_model": ("Model", "(not recorded)"),
    "by_prompt_version": ("Prompt version", "(not recorded)"),
    "by_agent": ("Agent", "(not recorded)"),
    "by_day": ("Day (UTC)", ""),
}
DETECTORS = {"judge": "Judge", "builtin": "Built-in checks", "policy": "Policy rules", "rules": "Python rules"}


@dataclass(frozen=True, slots=True)
class Table:
    header: list[str]
    rows: list[list[str]]
    ends_with_newest: bool


def headline(report: "Report") -> list[str]:
    if not report["counts"]["steps"]:
        return ["No steps to report on. Run `flywheel ingest`, or send traces to `flywheel serve`."]
    left_out = report["left_out"]
    scope = f", for the traffic stored up to {_time(left_out['stored_after'])}" if left_out else ""
    return [f"Error rate: {_rate(report['error_rate'])}", f"Verdict: {_verdict(report['error_rate'], report)}{scope}."]


def facts(report: "Report") -> dict[str, str]:
    counts, window, apart = report["counts"], report["window"], report["apart"]
    conversations = report["conversation_rate"]
    set_apart = (
        f"{_count(apart['tool_errors'], 'step')} with a tool error, {_count(apart['outages'], 'labelled outage')}, "
        f"{_count(apart['incomplete_steps'], 'step')} recorded too poorly to judge"
    )
    if not counts["steps"]:
        return {"Counted apart": set_apart} if apart["incomplete_steps"] else {}
    traffic = f", standing for {counts['traffic_steps']:,}" * (counts["traffic_steps"] > counts["steps"])
    by_rule = f", {counts['faults_by_rule']:,} of them by rule" * bool(counts["faults_by_rule"])
    return {
        "Measures": f"faulty steps over {report['denominator']}",
        "Window": f"the {_count(window['days'], 'day')} up to {_time(window['until'])}",
        "Traffic": f"{_count(counts['steps'], 'step')} stored{traffic}; {counts['steps_with_calls']:,} made a call",
        "Evidence": f"{counts['reviewed']:,} reviewed; {_count(counts['faults'], 'fault')} found{by_rule}",
        "Conversations": f"with a fault: {_rate(conversations)}, of {conversations['conversations']:,} kept whole",
        "Counted apart": set_apart,
    }


def notes(report: "Report") -> list[str]:
    """What holds the verdict back, and what to do next."""
    counts, rate, audited = report["counts"], report["error_rate"], report["audited_rate"]
    said = []
    if refused := report.get("refused_over_limit"):
        said.append(
            f"Spans and logs refused because their trace was over its limit: {refused:,}. The ends of the longest "
            "runs are missing from the rate. `flywheel doctor` says what to change."
        )
    if left_out := report["left_out"]:
        said.append(
            f"Left out until their audit is answered: the newest {_count(left_out['steps'], 'step')}, "
            f"{percent(left_out['share'])} of the window's traffic, with {_count(left_out['faults'], 'fault')} found "
            f"so far. With them, the upper bound would be {percent(left_out['high_with_them'])}."
        )
    if audited:
        said.append(
            f"No answered audit has reached {_count(counts['not_reached'], 'step')}, so the upper bound counts them as "
            f"faults. The {audited['steps']:,} that audits did reach: {_rate(audited)}; {_verdict(audited, report)}."
        )
    elif counts["not_reached"] and not left_out:
        said.append("No audit has been answered yet, so the upper bound counts every step without a label as a fault.")
    if counts["unanswered"]:
        said.append(
            f"Drawn but not answered: {counts['unanswered']:,} of {counts['drawn']:,}. Answered picks of the same kind "
            "stand in for them; where there are none, the upper bound counts them as faults."
        )
    if counts["cannot_tell"]:
        said.append(
            f'"Cannot tell" or disputed: {counts["cannot_tell"]:,}. The upper bound counts them as faults, and the '
            "lower bound as right."
        )
    if counts["reviewed_outside_draws"]:
        said.append(
            f"Reviewed but never drawn: {counts['reviewed_outside_draws']:,}. They say nothing about other steps."
        )
    if rate["verdict"] == "insufficient_evidence" and counts["steps"]:
        if rate["low"] is not None and not rate["low"] <= report["target"] <= rate["high"]:
            said.append("The interval clears the target, but a verdict needs more, since it must survive daily looks.")
        said.append("`flywheel review plan` says how many more labels would settle it.")
    return said


def tables(report: "Report") -> list[Table]:
    """The breakdowns that say more than the headline does."""
    made = []
    for key, (title, unnamed) in _BREAKDOWNS.items():
        rows = report[key]
        if not any(row["estimate"] is not None or row["faults"] for row in rows):
            continue
        if len(rows) > 1 or (rows[0]["name"] and key != "by_day"):
            counted = [column for column in ("faults", "reviewed", "steps") if column in rows[0]]
            cells = [
                [_name(row["name"] or unnamed), percent(row["estimate"]), _interval(row)]
                + [f"{row[column]:,}" for column in counted]
                for row in rows
            ]
            made.append(Table([title, "Rate", "95% interval", *map(str.capitalize, counted)], cells, key == "by_day"))
    return made


def detector_lines(rows: list[dict[str, Any]]) -> list[str]:
    """Each version of the judge, each kind of check, and the rules that flagged an audited step."""
    if not any(row["audited"] for row in rows):
        return []
    cells = [["Detectors, by audits", "Precision (95%)", "Recall (95%)", "Right flags", "Faults", "Audited"]]
    for row in rows:
        if row["kind"] == "judge":
            name = f"Judge {_name(row['name'])}"
        elif not row["name"]:
            name = DETECTORS[row["kind"]]
        elif row["kind"] != "builtin" and row["flagged"]:
            name = f"  {_name(row['name'])}"
        else:
            continue
        counts = f"{row['flagged_faults']:,} of {row['flagged']:,}", f"{row['faults']:,}", f"{row['audited']:,}"
        cells.append([name, _share(row["precision"]), _share(row["recall"]), *counts])
    return list(table_lines(cells, right=range(1, len(cells[0]))))


def judge_notes(rows: list[dict[str, Any]]) -> list[str]:
    """What the audits have made of the judge's newest version."""
    row = next((row for row in rows if row["kind"] == "judge"), None)
    if row is None:
        return []
    said = []
    if not row["audited"]:
        said.append("No answered audit is in a conversation that the judge read at random, so its quality is unknown.")
    if row["unusable"]:
        said.append(
            f"The judge gave no usable answer on {row['unusable']:,} of {_count(row['audited'], 'audited step')}. "
            "They count as not flagged."
        )
    if row["weight"] == 0:
        said.append(
            "Audits do not bear the judge out, so it has no weight in p_error. Try a stronger model in [judge]."
        )
    elif row["weight"] is not None:
        said.append(f"The judge has {row['weight']:.0%} of a strong model's weight in p_error, and none in the rate.")
    return said


def report_text(report: "Report") -> str:
    blocks = [
        headline(report),
        [_wrapped(f"{name:15}", text) for name, text in facts(report).items()],
        [_wrapped("- ", note) for note in notes(report)],
        *map(_table_lines, tables(report)),
        detector_lines(report["detectors"]),
        [_wrapped("- ", note) for note in judge_notes(report["detectors"])],
    ]
    return "\n\n".join("\n".join(block) for block in blocks if block)


def plan_text(plan: "Plan", target: float, draw_options: str = "") -> str:
    outcome = _VERDICTS[plan.expected_verdict].format(target=_target(target))
    if plan.labels_needed == 0:
        return f"No more labels are needed: the rate {outcome}."
    if plan.labels_needed is None:
        return (
            "Reviewing every stored step is not expected to settle it. Store more traffic, by ingesting more or "
            "raising the sample rate, or widen the window with --days."
        )
    lines = [f"About {_count(plan.labels_needed, 'more label')} should show that the rate {outcome}:"]
    if plan.unanswered:
        lines.append(f"{plan.unanswered:8,}  drawn already, and waiting for an answer")
    if plan.cannot_tell:
        lines.append(f'{plan.cannot_tell:8,}  answered "cannot tell" or disputed, to be decided')
    if plan.budget:
        lines.append(f"{plan.budget:8,}  from `flywheel review draw --budget {plan.budget}{draw_options}`:")
        lines.append(f"{'':10}{plan.audit:,} at random and {plan.targeted:,} that the labeller doubts")
    if 0 < plan.from_not_reached < plan.budget:
        lines.append(f"{'':10}{plan.from_not_reached:,} of them from steps that no answered audit has reached")
    if plan.assumes_clean_audits:
        lines.append("This is the best case: it assumes that audits find no fault that the labeller missed.")
    else:
        lines.append("This assumes that answers go on as they have so far, so there is about an even chance of more.")
    return "\n".join(lines)


def percent(rate: float | None) -> str:
    if rate is None:
        return "unknown"
    # A rate above zero must not be shown as none.
    return "<0.01%" if 0 < rate < 0.00005 else f"{rate:.{1 if rate >= 0.1 else 2}%}".replace("100.0", "100")


def _time(text: str) -> str:
    return f"{text[:16].replace('T', ' ')} UTC"


def _target(target: float) -> str:
    return f"{100 * target:g}%"


def _verdict(rate: dict[str, Any], report: "Report") -> str:
    return _VERDICTS[rate["verdict"]].format(target=_target(report["target"]))


def _rate(rate: dict[str, Any]) -> str:
    return "unknown" if rate["low"] is None else f"{percent(rate['estimate'])} (95% interval {_interval(rate)})"


def _interval(rate: dict[str, Any]) -> str:
    return "unknown" if rate["low"] is None else f"{percent(rate['low'])} to {percent(rate['high'])}"


def _share(rate: dict[str, Any]) -> str:
    if rate["estimate"] is None:
        return "unknown"
    # Outwards, so that rounding never narrows an interval.
    return f"{rate['estimate']:.0%} ({math.floor(100 * rate['low'])}-{math.ceil(100 * rate['high'])}%)"


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _name(name: str) -> str:
    """Tool and model names come from traces, and may hold a terminal's control codes."""
    shown = printable(name[: _LONGEST_NAME + 1])
    return shown if len(shown) <= _LONGEST_NAME else shown[: _LONGEST_NAME - 3] + "..."


def _wrapped(lead: str, text: str) -> str:
    return textwrap.fill(text, _WIDTH, initial_indent=lead, subsequent_indent=" " * len(lead))


def _table_lines(table: Table) -> list[str]:
    shown = table.rows[-_ROWS_IN_TERMINAL:] if table.ends_with_newest else table.rows[:_ROWS_IN_TERMINAL]
    lines = list(table_lines([table.header, *shown], right=range(1, len(table.header))))
    if left_out := len(table.rows) - len(shown):
        lines.append(f"and {left_out:,} more in --json or --html")
    return lines
