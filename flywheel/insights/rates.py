"""The report's figures under any filters, and by the periods that charts show."""

from collections.abc import Sequence

from flywheel.insights.view import View
from flywheel.review import report
from flywheel.review.report import Report, Row
from flywheel.statistics.condensed import Cells

MOST_GROUPS = 100

__all__ = ["MOST_GROUPS", "Row", "breakdown", "by_spans", "conversations", "summary", "trend"]


def summary(view: View) -> Report:
    """The report's `error_rate`, `left_out`, `target`, `window`, `counts` and `audited_rate`."""
    return view.summary[0]


def conversations(view: View) -> Row:
    """The report's `conversation_rate`."""
    return report.conversation_row(view, view.summary[1])


def trend(view: View) -> list[Row]:
    """A row for each of the view's periods, like those of the report's `by_day`."""
    return by_spans(view, [range(period, period + 1) for period in range(len(view.periods))])


def by_spans(view: View, spans: Sequence[range]) -> list[Row]:
    """A row for each run of the view's periods, named by its first day."""
    days = view.groups("day")

    def cells_of(span: range) -> Cells:
        first, end = (view.first_day + period * view.period_days for period in (span.start, span.stop))
        return Cells.joined(cells for day, cells in days.items() if first <= day < end)

    return report.group_rows(view, [(view.periods[span.start].isoformat(), cells_of(span)) for span in spans])


def breakdown(view: View, dimension: str) -> list[Row]:
    return report.breakdown(view, dimension, MOST_GROUPS)
