import pytest

from flywheel.records import Label
from flywheel.review.drawing import draw_for_today
from flywheel.store.database import column, insert_rows
from flywheel.store.labels import append_labels
from tests.builders import configured, step, write_steps
from tests.review.test_conversation_draws import store_conversations
from tests.review.test_rate_commands import label, prelabel


def let_days_pass(workspace, days):
    with workspace.store.writing() as connection:
        connection.execute("UPDATE draws SET created_at = created_at - to_days(?)", [days])


def test_the_queue_is_filled_once_a_day_and_old_leftovers_do_not_count(workspace):
    workspace = configured(workspace, "[review]\ndaily_budget = 10")
    steps = [step(f"s{number}") for number in range(60)]
    write_steps(workspace.store, steps)
    assert draw_for_today(workspace) == 0
    with workspace.store.writing() as connection:
        insert_rows(connection, "prelabels", [{"step_id": item.id, "p_error": 0.1, "findings": "[]"} for item in steps])
    assert (draw_for_today(workspace), draw_for_today(workspace)) == (10, 0)

    with workspace.store.writing() as connection:
        picked = connection.execute("SELECT step_id FROM picks LIMIT 6").fetchall()
        append_labels(connection, [Label(step_id=id, verdict="ok", source="person", author="a") for (id,) in picked])
    let_days_pass(workspace, 1)
    assert draw_for_today(workspace) == 6
    let_days_pass(workspace, 8)
    assert draw_for_today(workspace) == 10


@pytest.mark.parametrize(("setting", "picks"), [("", 30), ('daily_unit = "steps"', 10)])
def test_the_daily_budget_counts_whole_conversations_unless_steps_are_asked_for(workspace, setting, picks):
    workspace = configured(workspace, f"[review]\ndaily_budget = 10\n{setting}")
    store_conversations(workspace, [3] * 40)
    prelabel(workspace, {"c0-0": 0.1})
    assert draw_for_today(workspace) == picks
    with workspace.store.reading() as connection:
        answered = column(connection, "SELECT step_id FROM picks ORDER BY position")[: picks // 2]
    label(workspace, answered)
    let_days_pass(workspace, 1)
    assert draw_for_today(workspace) == picks // 2
