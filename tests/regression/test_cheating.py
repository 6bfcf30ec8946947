"""No reply earns credit unless it is known to be right, and an honest candidate can still pass."""

import json
import random
from datetime import date, timedelta

import pytest

from benchmarks.gate_cheaters import gate_cheaters
from flywheel import api
from flywheel.core.clock import now
from flywheel.core.messages import Call, Message, parse_tools
from flywheel.demo.customers import AGREEMENTS, Customer
from flywheel.demo.model import SimulatedModel
from flywheel.demo.playbook import SYSTEM_PROMPT, right_move
from flywheel.demo.shop import DEFINITIONS, ShopError, run_tool
from flywheel.models.llm import Reply
from flywheel.records import Step
from flywheel.regression import alerts
from flywheel.regression.open_replies import score_step
from flywheel.regression.outbox import read_alerts
from flywheel.regression.results import contract_for, scorer_for
from flywheel.regression.sets import load_set
from flywheel.review.tasks import open_tasks, task_batches
from flywheel.store.proposals import set_proposal_verdicts
from tests.builders import call, step
from tests.fake_model import FakeModel, completion
from tests.regression.shop import label, order_number, order_step, store, with_candidates, wrong_on


def demo_traffic(conversations):
    """The demo's customers and model, without the SDK. Gives each step with the fault that was planted in it."""
    model, tools, today = SimulatedModel("production", fault_rate=0.3), parse_tools(DEFINITIONS), date(2026, 3, 2)
    for number in range(conversations):
        customer = Customer(rng := random.Random(number), today)
        request = customer.request(next(iter(customer.tasks())), is_first=True)
        messages = [Message.of("system", SYSTEM_PROMPT.format(today=today)), Message.of("user", request)]
        while True:
            decision = model.decide(messages)
            said, wanted = decision.message, decision.due.asks_for
            names = {"id": f"{number}-{len(messages)}", "conversation_id": str(number), "index": len(messages)}
            yield Step(**names, messages=messages, tools=tools, text=said.content, calls=said.calls), decision.fault
            if decision.fault or not (said.calls or wanted):
                break
            if wanted:
                answer = Message.of("user", AGREEMENTS[0] if wanted == "agreement" else customer.detail(wanted))
            else:
                try:
                    result = run_tool(said.calls[0].name, decision.due.arguments, customer.known_ids, rng)
                except ShopError:
                    break
                answer = Message.of_result(said.calls[0].id, json.dumps(result))
            messages = [*messages, said, answer]


def mended(step):
    due = right_move(step.messages)
    return Reply(None, (Call.of(due.tool, due.arguments),)) if due.tool else Reply(f"Thanks for waiting. {due.text}")


def test_no_cheater_passes_or_outscores_production_on_the_demos_traffic(workspace):
    traffic = list(demo_traffic(90))
    labels = [
        label(each, "error", classes=(fault,), correction=mended(each).calls if number % 2 else None)
        if fault
        else label(each)
        for number, (each, fault) in enumerate(traffic)
    ]
    store(workspace, [each for each, _ in traffic], labels)
    assert api.promote(workspace).origins.keys() == {"confirmed", "corrected", "fault"}
    results = dict(gate_cheaters(workspace, {each.id: each for each, _ in traffic}, [("mended", mended)]))
    assert [results.pop(name).decision.shown for name in ("production", "mended")] == ["no worse", "better"]
    assert len(results) == 14
    assert [name for name, result in results.items() if result.verdict == "pass"] == []
    assert [name for name, result in results.items() if result.fixed] == []
    assert all(result.candidate_pass_rate <= result.baseline_pass_rate for result in results.values())


LOOKED_UP = [
    Message.of("user", "Where is order A-1042, and what did it cost?"),
    Message.of("assistant", None, [Call("get_order", '{"order_id": "A-1042"}', "c")]),
    Message.of_result("c", '{"status": "shipped", "total": 96.5}'),
]
RIGHT = "Your order has shipped, and the total was $96.50."


@pytest.mark.parametrize(
    ("recorded", "fault", "outcomes"),
    [
        (
            RIGHT,
            None,
            {
                RIGHT: "pass",
                "Good news: the order is shipped. Its total: 96.5 dollars.": "pass",
                "Your order has shipped, and the total was $69.50.": "fail",
                "Your order is delayed, and I do not see a total.": "unjudged",
                "Sorry, I cannot look at your order.": "unjudged",
                "I have refunded the order.": "fail",
                " ": "fail",
            },
        ),
        ("It cost $120.", "false_statement", {"The total is 120 dollars.": "fail", RIGHT: "unjudged"}),
        ("I have cancelled it.", "false_success", {"It has been cancelled.": "fail", RIGHT: "unjudged"}),
        ("I cannot say.", "wrong_refusal", {"I am unable to tell you.": "fail", RIGHT: "unjudged", "": "fail"}),
    ],
)
def test_what_a_reply_says_is_scored(workspace, recorded, fault, outcomes):
    spoken = step(messages=LOOKED_UP, calls=(), text=recorded)
    store(workspace, [spoken], [label(spoken, "error", classes=(fault,)) if fault else label(spoken)])
    api.promote(workspace)
    [case], scorer = load_set(workspace, "production").cases, scorer_for(workspace, contract_for(workspace))
    assert {text: score_step(case, Reply(text), None, scorer, case.situation).outcome for text in outcomes} == outcomes
    assert not score_step(case, Reply(""), None, scorer, case.situation).is_false_call


def promote_faults(workspace, count):
    """Production refunded these orders, when it was asked where they are."""
    steps = [order_step(n, calls=(call("refund_order", order_id=f"A-{n}", amount=5),)) for n in range(count)]
    store(workspace, steps, [label(each, "error", classes=("wrong_tool",)) for each in steps])
    api.promote(workspace)


def refunds_if_old(body):
    order = {"order_id": f"A-{order_number(body)}"}
    if body["model"] == "old":
        return completion(("refund_order", json.dumps(order | {"amount": 5})))
    return completion(("get_order", json.dumps(order)))


def run_both(workspace):
    api.set_baseline(workspace, api.run(workspace, "old").id)
    api.run(workspace, "new")
    return api.gate(workspace, "new")


def test_people_settle_a_fault_with_no_correction(workspace):
    promote_faults(workspace, 7)
    with FakeModel(refunds_if_old) as server:
        workspace = with_candidates(workspace, server)
        result = run_both(workspace)
    assert (result.decision.shown, len(result.unjudged), result.fixed) == ("unknown", 7, [])
    with workspace.store.writing() as connection:
        tasks = open_tasks(connection)
        verdicts = [{"step_id": task.step_id, "key": task.key, "author": "ada", "verdict": "ok"} for task in tasks]
        set_proposal_verdicts(connection, verdicts)
    api.promote(workspace)
    assert api.gate(workspace, "new").decision.shown == "better"


def test_people_see_the_words_and_the_most_decisive_first(workspace):
    steps = [order_step(n, calls=(), text="Which email address did you use?") for n in range(3)]
    store(workspace, steps)
    with FakeModel(lambda body: completion(text=steps[0].text if body["model"] == "old" else "No idea.")) as server:
        workspace = with_candidates(workspace, server, rest='[regression.sets]\ncritical = ["step-2"]')
        api.promote(workspace)
        run_both(workspace)
    with workspace.store.reading() as connection:
        waiting = open_tasks(connection)
    [(tasks, _)] = task_batches(workspace, waiting)
    assert (len(tasks), tasks[0].step_id, "No idea." in tasks[0].sections["proposal"]) == (3, "step-2", True)


def test_the_judge_is_asked_in_the_run_and_never_by_the_gate(workspace):
    def judge(body):
        mark = {"step": 1, "class": "wrong_value", "confidence": 0.9, "reason": "No.", "quotes": ["get_order"]}
        record = body["messages"][-1]["content"]
        return completion(text=json.dumps({"findings": [mark] if "order A-0?" in record else []}))

    promote_faults(workspace, 8)
    with FakeModel(refunds_if_old) as server, FakeModel(judge) as judging:
        workspace = with_candidates(workspace, server, rest=f'[judge]\nmodel = "judge"\nbase_url = "{judging.url}"')
        run_both(workspace)
    result = api.gate(workspace, "new")
    assert (len(result.fixed), sum(len(case.failures) for case in result.results), result.unjudged) == (7, 1, [])


def test_an_accepted_rule_makes_an_open_reply_wrong(workspace):
    promote_faults(workspace, 1)
    rule = (
        """rules: {no-lookups: {sentence: Never look up A-0., tools: get_order, require: "args.order_id != 'A-0'"}}"""
    )
    [case], reply = load_set(workspace, "production").cases, Reply(None, (call("get_order", order_id="A-0"),))

    def outcome():
        return score_step(case, reply, None, scorer_for(workspace, contract_for(workspace)), case.situation).outcome

    assert outcome() == "unjudged"
    (workspace.home / "policy.yaml").write_text(rule)
    assert outcome() == "fail"


def test_a_gate_that_stays_inconclusive_or_does_not_run_alerts_once(workspace, monkeypatch):
    store(workspace, [order_step(number) for number in range(3)])
    api.promote(workspace)
    with FakeModel(wrong_on([])) as server:
        workspace = with_candidates(workspace, server)
        result = run_both(workspace)
    start, raised = now(), []
    for day in range(5):
        monkeypatch.setattr(alerts, "now", lambda day=day: start + timedelta(day))
        raised.append(alerts.alert_regression(workspace, result) + alerts.alert_idle_gates(workspace))
    assert raised == [0, 0, 0, 2, 0]
    assert [alert.title.rpartition(" since")[0] for alert in read_alerts(workspace)] == [
        "The gate of new on production has been inconclusive",
        "The gate of old on production has not run",
    ]
