"""Conversations of one step, with pre-labels, written straight to the store."""

from datetime import UTC, datetime, timedelta
from itertools import count

from flywheel.insights.live import Insights
from flywheel.records import Finding
from flywheel.rollout.comparison import compare
from flywheel.rollout.pairing import find_pairs
from flywheel.store.database import insert_rows
from flywheel.store.prelabels import finding_json
from tests.builders import call, step, write_steps

START = datetime(2026, 3, 1, tzinfo=UTC)
_numbers = count()


def served(version, days, size, *, flagged=0, retried=0, handed_over=0, cluster=None, **fields):
    """`size` conversations on each of the days. The counts are of each day's."""
    rows = []
    for day in days:
        for place in range(size):
            when = START + timedelta(day, hours=1 + 20 * place / max(size - 1, 1))
            tool = "transfer_to_human" if place < handed_over else "get_order"
            defaults = {"prompt_version": version, "service": "shop", "started_at": when, "calls": (call(tool),)}
            made = step(f"step-{next(_numbers)}", **defaults | fields)
            rows.append((made, place < flagged, place < retried, cluster if place < flagged else None))
    return rows


def store(workspace, *groups):
    rows = [row for group in groups for row in group]
    write_steps(workspace.store, [made for made, *_ in rows])
    cause = {"error_class": "wrong_value", "check_name": "other_number", "subject": "secret_tool amount"}
    prelabels, examinations = [], []
    for made, is_flagged, is_retried, cluster in rows:
        findings = f"[{finding_json(Finding('wrong_value', 'no', 'corrected')) * is_retried}]"
        prelabels.append(
            {"step_id": made.id, "p_error": 0.9 if is_flagged else 0.01, "findings": findings, "cluster_id": cluster}
            | {"error_class": cluster and "wrong_value"}
        )
        examinations.append(
            {"step_id": made.id, "conversation_id": made.conversation_id, "revision": 0, "recipe": "", "score": 0.0}
            | {"makes_call": True, "checks": ["guessed"], "findings": ["{}"]}
            | {"is_evident": False, "signals": b"", "vector": b"", **cause}
        )
    with workspace.store.writing() as connection:
        insert_rows(connection, "prelabels", prelabels)
        insert_rows(connection, "examinations", examinations)
        connection.execute("DELETE FROM labeller")
        insert_rows(connection, "labeller", [{"state": str(next(_numbers)), "summary": "{}"}])
    return [made for made, *_ in rows]


def comparisons(workspace):
    view = Insights(workspace).view()
    return [compare(view, pair) for pair in find_pairs(view)]
