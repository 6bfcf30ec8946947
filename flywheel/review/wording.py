"""The report and the plan in words, for the terminal and for the page."""

import math
import textwrap
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from flywheel.core.escaping import printable
from flywheel.core.tables import table_lines

if TYPE_CHECKING:
    from flywheel.review.report import Report

_WIDTH = 100
_ROWS_IN_TERMINAL = 8
_LONGEST_NAME = 60
_MUCH_MORE = 20  # stored traffic outside the window, as a multiple of that within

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
    return [
        f"Error rate: {_rate(report['error_rate'])}",
        f"Conversations with a fault: {_rate(report['conversation_rate'])}",
        f"Verdict: {_verdict(report['error_rate'], report)}{scope}.",
        *(_wrapped("", warning) for warning in window_warnings(report)),
    ]


def window_warnings(report: "Report") -> list[str]:
    """Why the window may not be the traffic that the reader has in mind."""
    window, counts, said = report["window"], report["counts"], []
    if _is_thin(report):
        said.append(
            f"The window has only {counted(counts['steps_with_calls'], 'step')} with a call, and it takes "
            f"{window['fewest_calls']:,} to say that the agent meets the target."
        )
    if window["steps_outside"] and (_is_thin(report) or window["steps_outside"] > _MUCH_MORE * counts["steps"]):
        said.append(
            f"The window leaves out {counted(window['steps_outside'], 'stored step')}. A longer one takes in more."
        )
    if window["wrong_clocks"]:
        said.append(
            f"Stored with a wrong clock, in the future or before 2015: {counted(window['wrong_clocks'], 'step')}. "
            "Such a step takes the time of its import and moves no window. Check the sender's clock and time unit."
        )
    return said


def _is_thin(report: "Report") -> bool:
    is_open = report["error_rate"]["verdict"] == "insufficient_evidence"
    return bool(is_open and report["counts"]["steps_with_calls"] < report["window"]["fewest_calls"])


def facts(report: "Report") -> dict[str, str]:
    counts, window, apart = report["counts"], report["window"], report["apart"]
    set_apart = (
        f"{counted(apart['tool_errors'], 'step')} with a tool error, {counted(apart['outages'], 'labelled outage')}, "
        f"{counted(apart['incomplete_steps'], 'step')} recorded too poorly to judge"
    )
    if not counts["steps"]:
        return {"Counted apart": set_apart} if apart["incomplete_steps"] else {}
    traffic = f", standing for {counts['traffic_steps']:,}" * (counts["traffic_steps"] > counts["steps"])
    outside = f", which leave out {counted(window['steps_outside'], 'stored step')}" * bool(window["steps_outside"])
    by_rule = f", {counts['faults_by_rule']:,} of them by rule" * bool(counts["faults_by_rule"])
    return {
        "Measures": f"faulty steps over {report['denominator']}",
        "Window": f"the {counted(window['days'], 'day')} up to {_time(window['until'])}{outside}",
        "Traffic": f"{counted(counts['steps'], 'step')} stored{traffic}; {counts['steps_with_calls']:,} made a call",
        "Evidence": f"{counts['reviewed']:,} reviewed; {counted(counts['faults'], 'fault')} found{by_rule}",
        "Conversations": f"{report['conversation_rate']['conversations']:,} kept whole",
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
            f"Left out until their audit is answered: the newest {counted(left_out['steps'], 'step')}, "
            f"{percent(left_out['share'])} of the window's traffic, with {counted(left_out['faults'], 'fault')} found "
            f"so far. With them, the upper bound would be {percent(left_out['high_with_them'])}."
        )
    if audited:
        said.append(
            f"No answered audit has reached {counted(counts['not_reached'], 'step')}, so the upper bound counts them "
            f"as faults. The {audited['steps']:,} that audits did reach: {_rate(audited)}; "
            f"{_verdict(audited, report)}."
        )
    elif counts["not_reached"] and not left_out:
        said.append("No audit has been answered yet, so the upper bound counts every step without a label as a fault.")
    if counts["unanswered"]:
        said.append(
            f"Drawn but not answered: {counts['unanswered']:,} of {counts['drawn']:,}. Answered picks of the same kind "
            "stand in for them. Where there are none, or where the rest of their conversation is answered, the upper "
            "bound counts them as faults."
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
    conversations = report["conversation_rate"]
    if rate["estimate"] is not None and conversations["estimate"] is None and conversations["low"] is not None:
        said.append(
            "Single steps give only bounds for the conversations with a fault. For an estimate, draw whole ones with "
            "`flywheel review draw --conversations N`."
        )
    if rate["verdict"] == "insufficient_evidence" and counts["steps"]:
        if rate["low"] is not None and not rate["low"] <= report["target"] <= rate["high"] and not _is_thin(report):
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
            columns = [column for column in ("faults", "reviewed", "steps") if column in rows[0]]
            cells = [
                [_name(row["name"] or unnamed), percent(row["estimate"]), _interval(row)]
                + [f"{row[column]:,}" for column in columns]
                for row in rows
            ]
            made.append(Table([title, "Rate", "95% interval", *map(str.capitalize, columns)], cells, key == "by_day"))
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
            f"The judge gave no usable answer on {row['unusable']:,} of {counted(row['audited'], 'audited step')}. "
            "They count as not flagged."
        )
    if row["weight"] == 0:
        said.append(
            "Audits do not bear the judge out, so it has no weight in pre-labels. Try a stronger model in [judge]."
        )
    elif row["weight"] is not None:
        said.append(
            f"The judge has {row['weight']:.0%} of a strong model's weight in pre-labels. It has none in the rate."
        )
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


def percent(rate: float | None) -> str:
    if rate is None:
        return "unknown"
    # A rate above zero must not be shown as none.
    return "<0.01%" if 0 < rate < 0.00005 else f"{rate:.{1 if rate >= 0.1 else 2}%}".replace("100.0", "100")


def rounded(estimate: float) -> str:
    """An estimated count. One above zero must not be shown as none."""
    return "<1" if 0 < estimate <= 0.5 else f"{estimate:,.0f}"


def _time(text: str) -> str:
    return f"{text[:16].replace('T', ' ')} UTC"


def target_text(target: float) -> str:
    return f"{100 * target:g}%"


def _verdict(rate: dict[str, Any], report: "Report") -> str:
    return verdict_text(rate["verdict"], report["target"])


def verdict_text(verdict: str, target: float) -> str:
    return _VERDICTS[verdict].format(target=target_text(target))


def _rate(rate: dict[str, Any]) -> str:
    return "unknown" if rate["low"] is None else f"{percent(rate['estimate'])} (95% interval {_interval(rate)})"


def _interval(rate: dict[str, Any]) -> str:
    return "unknown" if rate["low"] is None else f"{percent(rate['low'])} to {percent(rate['high'])}"


def _share(rate: dict[str, Any]) -> str:
    if rate["estimate"] is None:
        return "unknown"
    # Outwards, so that rounding never narrows an interval.
    return f"{rate['estimate']:.0%} ({math.floor(100 * rate['low'])}-{math.ceil(100 * rate['high'])}%)"


def counted(number: int, noun: str) -> str:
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
