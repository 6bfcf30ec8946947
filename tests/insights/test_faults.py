import json
from datetime import UTC, date, datetime, timedelta

import pytest

from flywheel.insights import conversations, faults, listing, rates
from flywheel.insights.cluster_list import list_clusters
from flywheel.insights.faults import Tally
from flywheel.insights.filters import Filters, Scope
from flywheel.insights.live import Insights
from flywheel.labelling.stage import label_steps
from flywheel.records import Label
from flywheel.store.database import insert_rows
from flywheel.store.labels import append_labels
from flywheel.store.summaries import NONE
from tests.builders import REFUND_ORDER, call, step, tool, write_steps

DAY = datetime(2026, 3, 1, tzinfo=UTC)
TOOLS = [REFUND_ORDER, tool("get_weather", "Give the weather forecast for a city.", city="string")]


def prelabel(step_id, p_error, check="better_tool", evidence="it fits refund (0.70) better than get_order (-0.02)"):
    findings = json.dumps([{"error_class": "wrong_tool", "evidence": evidence, "check": check}])
    return {
        "step_id": step_id,
        "p_error": p_error,
        "findings": findings,
        "error_class": "wrong_tool",
        "cluster_id": "c",
    }


def label(step_id, verdict="error", source="person", **fields):
    return Label(step_id=step_id, verdict=verdict, source=source, author=source, **fields)


@pytest.fixture
def view(workspace):
    write_steps(
        workspace.store,
        [
            step("guessed", probability=0.25, conversation_probability=0.25, prompt_version="v1"),
            step("cleared", prompt_version="v1"),
            step("confirmed", calls=(call("get_order"), call("transfer_to_human")), prompt_version="v1"),
            step("ruled", prompt_version="v2", conversation_probability=None),
            step("silent", calls=(), text="Sorry."),
        ],
    )
    with workspace.store.writing() as connection:
        guesses = [prelabel("guessed", 0.5), prelabel("cleared", 0.9, "corrected"), prelabel("confirmed", 0.6)]
        insert_rows(connection, "prelabels", guesses)
        answers = [
            label("guessed", source="model", classes=("wrong_tool",)),
            label("cleared", "ok"),
            label(
                "confirmed", classes=("wrong_tool", "old_name"), correction=(call("track"), call("transfer_to_human"))
            ),
            label("ruled", source="rule", classes=("malformed_call",)),
            label("silent"),
        ]
        append_labels(connection, answers)
    (workspace.home / "taxonomy.yaml").write_text("classes: {wrong_value: {replaces: [old_name]}}")
    return Insights(workspace).view()


def test_a_guess_is_never_counted_as_a_persons_word(view):
    assert {row.name: row.tally for row in faults.classes(view)} == {
        "wrong_tool": Tally(1, 0, 1, 3.0),
        "wrong_value": Tally(1, 0, 0, 1.0),
        "malformed_call": Tally(0, 1, 0, 1.0),
        NONE: Tally(1, 0, 0, 1.0),
    }
    assert [(pair.called, pair.due, pair.tally) for pair in faults.confusions(view)] == [
        ("get_order", "refund", Tally(0, 0, 1, 2.0)),
        ("get_order", "track", Tally(1, 0, 0, 1.0)),
    ]
    [row] = listing.steps(view, Scope(source="model")).rows
    assert (row.step_id, row.verdict, row.source, row.classes) == ("guessed", None, None, ("wrong_tool",))
    assert rates.summary(view)["counts"]["faults"] == 3


def test_each_cell_of_the_matrix_leads_to_its_steps(workspace, view):
    matrix = faults.matrix(view)
    assert (matrix.tools[0], matrix.classes[0], len(matrix.cells)) == ("get_order", "wrong_tool", 6)
    insights = Insights(workspace)
    for (called, name), tally in matrix.cells.items():
        assert listing.steps(insights.view(Filters(tool=called)), Scope(error_class=name)).total == tally.steps
    assert [row.step_id for row in listing.steps(view, Scope(pair=("get_order", "track"))).rows] == ["confirmed"]


def test_a_conversation_is_found_by_its_id_or_a_steps(view):
    found = conversations.conversation(view, "confirmed")
    assert found == conversations.conversation(view, "conversation-of-confirmed")
    [only] = found
    assert (only.label.source, len(only.votes), only.prelabel.findings[0].check) == ("person", 1, "better_tool")
    assert conversations.conversation(view, "silent")[0].prelabel is None
    assert conversations.conversation(view, "' OR true --") == []


def test_the_labellers_own_findings_name_the_tool_that_was_due(workspace):
    write_steps(
        workspace.store,
        [step(request="Refund my order A-1042.", calls=(call("get_weather", city="Oslo"),), tools=TOOLS)],
    )
    label_steps(workspace)
    view = Insights(workspace).view()
    assert [(pair.called, pair.due, pair.tally.suspected) for pair in faults.confusions(view)] == [
        ("get_weather", "refund_order", 1)
    ]
    [cluster] = faults.clusters(view, Scope(pair=("get_weather", "refund_order")))

    with workspace.store.writing() as connection:
        append_labels(connection, [label("step-1", classes=("date_error",))])
    [cluster] = faults.clusters(Insights(workspace).view())
    assert cluster.error_class == list_clusters(workspace)[0].error_class == "date_error"


@pytest.mark.parametrize(
    "filters",
    [
        Filters(),
        Filters(model="none such"),
        Filters(since=date(2026, 5, 1), until=date(2026, 4, 1)),
        Filters(until=date.min),
        Filters(since=date.max, days=10**12),
    ],
)
@pytest.mark.parametrize("steps", [0, 1])
def test_with_nothing_to_go_on_figures_are_undefined(workspace, filters, steps):
    write_steps(workspace.store, [step(started_at=DAY, calls=())][:steps])
    view = Insights(workspace).view(filters)
    assert rates.summary(view)["error_rate"]["estimate"] is None
    assert all(row["high"] is None for row in rates.trend(view) + rates.breakdown(view, "model"))
    assert faults.classes(view) == faults.clusters(view) == faults.confusions(view) == faults.matrix(view).tools == []
    assert listing.steps(view, text="refund").rows == []


def test_a_long_window_goes_by_weeks(workspace):
    write_steps(workspace.store, [step(str(day), started_at=DAY + timedelta(day)) for day in range(100)])
    view = Insights(workspace).view(Filters(since=date.min, until=date.max))
    assert [row["steps"] for row in rates.trend(view)] == [7] * 14 + [2]
