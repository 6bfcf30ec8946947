"""Two weeks of a small shop's traffic, labelled by the real labeller, with each kind of verdict."""

from datetime import UTC, datetime, timedelta

from flywheel.core.messages import Call
from flywheel.labelling.stage import label_steps
from flywheel.records import Label
from flywheel.review.drawing import draw
from flywheel.store.database import insert_rows
from flywheel.store.labels import append_labels
from tests.builders import call, step, tool, write_steps

NOON = datetime(2026, 3, 31, 12, tzinfo=UTC)
# Were any of this to act, it would open a dialog, or ask the dashboard for a page that it lacks.
HOSTILE = (
    "\"'></pre></option></title><img src=/planted onerror=alert(1)><script>alert(2)</script>{{ 7*7 }}\x1b[2J\u202e"
)
FORMULA = "=SUM(A1:A9)"
MISCOPIED = "Where is my order A-1047? It is a present for my aunt."


def fill(workspace):
    def made(id, days_ago=0, **fields):
        return step(id, **{"started_at": NOON - timedelta(days=days_ago), "service": "shop"} | fields)

    steps = [made(f"sound-{n}", n % 14, prompt_version=f"v{1 + n % 2}") for n in range(28)]
    write_steps(workspace.store, steps)
    audit(workspace, 20)
    steps = [made(f"miscopied-{n}", n, request=MISCOPIED, prompt_version="v2") for n in range(4)]
    steps += [
        made("mistaken", request="Refund order A-1042, which came late."),
        made("broken", calls=(Call("get_order", '{"order_id": "A-10'),)),
        made("formula", request=FORMULA, text="@mention", calls=()),
        made(
            f"hostile/?&#{HOSTILE}",
            request=HOSTILE,
            text=HOSTILE + "x" * 500,
            tools=[tool(HOSTILE, HOSTILE, order_id="string")],
            calls=(call(HOSTILE, result=HOSTILE, is_error=True, **{HOSTILE: HOSTILE}),),
            model=HOSTILE,
            service=HOSTILE,
            prompt_version=HOSTILE,
            agent=HOSTILE,
        ),
    ]
    write_steps(workspace.store, steps)
    refund = (call("refund_order", order_id="A-1042", amount=5, reason="late"),)
    answers = [
        answer("miscopied-0", "error", classes=("hallucinated_arg",)),
        answer("mistaken", "error", classes=("wrong_tool",), correction=refund),
        answer(steps[-1].id, "error", classes=("wrong_tool",), correction=refund, note=HOSTILE),
    ]
    with workspace.store.writing() as connection:
        append_labels(connection, answers)
        sent = {"step_id": "miscopied-0", "queue": "review", "key": "miscopied-0", "revision": 1, "answers": 1}
        insert_rows(connection, "review_tasks", [sent | {"dataset": "the-dataset"}])
    label_steps(workspace)


def audit(workspace, budget):
    picks = draw(workspace, budget, seed=1)
    with workspace.store.writing() as connection:
        append_labels(connection, [answer(pick.step_id, "ok") for pick in picks])


def answer(step_id, verdict, **fields):
    return Label(step_id=step_id, verdict=verdict, source="person", author="ana", **fields)
