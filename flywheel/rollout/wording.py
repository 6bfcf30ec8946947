"""A comparison in words, for the terminal, the dashboard and alerts."""

from collections.abc import Callable, Sequence

from flywheel.core.escaping import printable
from flywheel.core.tables import table_lines
from flywheel.review.wording import percent
from flywheel.rollout.comparison import Comparison, Measure, deciding
from flywheel.statistics.intervals import Rate
from flywheel.store.summaries import NONE

KINDS = {"prompt_version": "prompt", "model": "model", "agent": "agent"}
TITLES = {
    "error_rate": "Error rate",
    "flagged": "Flagged by pre-labels",
    "retries": "User retries",
    "hand_overs": "Hand-overs to a person",
}
VERDICTS = {
    "past_threshold": "Past the threshold",
    "within_threshold": "Within the threshold",
    "insufficient_evidence": "Not enough evidence",
}
NOTHING_TO_COMPARE = (
    "No service has two models or prompt versions in this window. Name each prompt with "
    "`flywheel.context(prompt_version=...)`, and send a part of the traffic to the new one."
)
_CAVEATS = {
    "one_after_the_other": (
        "This compares before with after. It allows for the old version's changes from day to day, but a change in "
        "the traffic or the tools at the time of the switch would look the same."
    ),
    "undated": "These conversations were imported without times, so nothing shows that both served like traffic.",
    "same_conversations": "Both served the same conversations, so they may do different jobs.",
}
_OTHER_JOBS = "Two agents may be given different requests, so their figures may differ with no fault of either."
_ON_PRELABELS = "On errors, this rests on pre-labels: too few steps are reviewed to settle the error rate itself."


def points(change: float | None) -> str:
    return "unknown" if change is None else f"{100 * change:+.1f}"


def headline(comparison: Comparison, has_gone: bool = False) -> str:
    new, old = f"{KINDS[comparison.dimension]} {comparison.new.name}", comparison.old.name
    if comparison.verdict == "insufficient_evidence":
        return f"Not enough evidence yet to judge {new} against {old}"
    if comparison.verdict == "within_threshold":
        return f"The {new} is within every threshold of {old}"
    if has_gone or not comparison.can_alert:
        return f"The {new} has worse figures than {old}"
    if comparison.footing == "side_by_side":
        return f"Roll back {new}: it does worse than {old}"
    return f"Roll back {new} unless something else changed: it does worse than {old} did"


def reasons(comparison: Comparison) -> list[str]:
    """Figures only, with no name from the traffic."""
    measures = deciding(comparison.measures)
    lines = [_rise(name, measure) for name, measure in measures.items() if measure.verdict == "past_threshold"]
    if comparison.verdict == "insufficient_evidence":
        names = [
            TITLES[name.replace("flagged", "error_rate")].lower()
            for name, measure in measures.items()
            if measure.verdict == "insufficient_evidence"
        ]
        lines.append(f"A rise past the threshold is neither shown nor ruled out for: {', '.join(names)}.")
    lines += [_ON_PRELABELS] * comparison.rests_on_prelabels
    caveat = _OTHER_JOBS if comparison.dimension == "agent" else _CAVEATS.get(comparison.footing)
    return lines + ([caveat + " Such a comparison raises no alert." * (not comparison.can_alert)] if caveat else [])


def _rise(name: str, measure: Measure) -> str:
    return (
        f"{TITLES[name]}: {percent(measure.new.estimate)} against {percent(measure.old.estimate)}. The rise is "
        f"at least {100 * (measure.change.low or 0):.1f} points, and the threshold is {100 * measure.threshold:g}."
    )


def rollout_text(comparisons: Sequence[Comparison], have_gone: Sequence[bool]) -> str:
    return "\n\n".join(map(_text, comparisons, have_gone)) or NOTHING_TO_COMPARE


def _text(comparison: Comparison, has_gone: bool) -> str:
    old, new = comparison.old, comparison.new
    rows = [["", printable(old.name), printable(new.name), "Change, points", ""]]
    for name, measure in comparison.measures.items():
        rates = _rate(measure.old), _rate(measure.new), _rate(measure.change, points)
        rows.append([TITLES[name], *rates, VERDICTS[measure.verdict]])
    rows.append(["Conversations kept whole", f"{old.whole_conversations:,}", f"{new.whole_conversations:,}", "", ""])
    rows.append(["Steps reviewed", *(f"{each.reviewed:,} of {each.steps:,}" for each in (old, new)), "", ""])
    service = "" if comparison.service == NONE else f"{comparison.service}, "
    return "\n".join(
        [
            printable(f"{headline(comparison, has_gone)}." + f" {new.name} no longer serves." * has_gone),
            *(f"  {line}" for line in reasons(comparison)),
            printable(f"  {service}{comparison.since:%Y-%m-%d %H:%M} to {comparison.until:%Y-%m-%d %H:%M} UTC"),
            "",
            *(f"  {line}" for line in table_lines(rows)),
        ]
    )


def _rate(rate: Rate, shown: Callable[[float | None], str] = percent) -> str:
    return "unknown" if rate.estimate is None else f"{shown(rate.estimate)} ({shown(rate.low)} to {shown(rate.high)})"
