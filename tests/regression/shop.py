"""A small shop whose right answers follow from the question."""

import json
import re

from flywheel.records import Label
from flywheel.regression.cases import Case, Provenance
from flywheel.regression.sets import save_set
from flywheel.scoring.expectation import Expectation, ExpectedCall
from flywheel.store.labels import append_labels
from tests.builders import GET_ORDER, REFUND_ORDER, call, configured, step, write_steps
from tests.fake_model import completion

TOOLS = [GET_ORDER, REFUND_ORDER]


def order_step(number, **fields):
    defaults = {"calls": (call("get_order", order_id=f"A-{number}"),)}
    return step(f"step-{number}", f"Where is order A-{number}?", **defaults | fields)


def label(step, verdict="ok", source="person", **fields):
    return Label(step_id=step.id, verdict=verdict, source=source, author="ada", **fields)


def store(workspace, steps, labels=None):
    write_steps(workspace.store, steps)
    with workspace.store.writing() as connection:
        append_labels(connection, [label(step) for step in steps] if labels is None else labels)


def order_case(number, **fields):
    defaults = {
        "id": f"case-{number:03}",
        "conversation_id": f"conversation-{number}",
        "provenance": Provenance(origin="confirmed"),
        "expect": Expectation([[ExpectedCall("get_order", {"order_id": f"A-{number}"})]]),
        "messages": [{"role": "user", "content": f"Where is order A-{number}?"}],
        "tools": TOOLS,
    }
    return Case(**defaults | fields)


def order_set(workspace, count, name="orders"):
    return save_set(workspace, name, [order_case(number) for number in range(count)])


def order_number(body):
    return int(re.findall(r"A-(\d+)", json.dumps(body["messages"]))[-1])


def right_answer(body):
    return completion(("get_order", json.dumps({"order_id": f"A-{order_number(body)}"})))


def wrong_on(numbers, wrong=None):
    """A server whose model "new" errs on these orders."""
    wrong = wrong or completion(("get_order", '{"order_id": "B-0"}'))
    return lambda body: wrong if body["model"] == "new" and order_number(body) in numbers else right_answer(body)


def with_candidates(workspace, server, settings="", rest=""):
    """The candidates "old" and "new", on one server."""
    tables = [
        f'[regression.candidates.{name}]\nmodel = "{name}"\nbase_url = "{server.url}"\n{settings}\n'
        for name in ("old", "new")
    ]
    return configured(workspace, "".join(tables) + rest)
