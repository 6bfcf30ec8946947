from flywheel.records import Label
from flywheel.review.drawing import draw_for_today
from flywheel.store.database import insert_rows
from flywheel.store.labels import append_labels
from tests.builders import configured, step, write_steps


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
