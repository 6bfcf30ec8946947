"""A recorded conversation about two orders, and candidates that follow a list of moves."""

import json

from flywheel.episodes.judging import judge
from flywheel.episodes.world import EpisodeWorld
from flywheel.regression.agent_loop import play
from flywheel.regression.models import Reply
from flywheel.scoring.contract import load_contract
from flywheel.scoring.scorer import Scorer
from flywheel.spans.chat_rows import steps_of_row
from tests.builders import GET_ORDER, call, tool
from tests.fake_model import completion

SCORER = Scorer(load_contract("default"), lambda first, second: 0.0)
TOOLS = [
    GET_ORDER,
    tool("list_orders"),
    tool("get_stock", sku="string"),
    tool("refund_order", required=["order_id", "amount"], order_id="string", amount="number", idempotency_key="string"),
    tool("transfer_to_human", summary="string"),
]

READ_A, READ_B = call("get_order", order_id="A-101"), call("get_order", order_id="B-202")
REFUND = call("refund_order", order_id="A-101", amount=20)
ASK, DONE = "Shall I refund 20 euros?", "It has been refunded."
RIGHT = [READ_A, ASK, REFUND, READ_A, READ_B, DONE, "Goodbye."]


def exchange(made, result):
    function = {"name": made.name, "arguments": made.arguments}
    return [
        {"role": "assistant", "content": None, "tool_calls": [{"id": "c", "type": "function", "function": function}]},
        {"role": "tool", "tool_call_id": "c", "content": result if isinstance(result, str) else json.dumps(result)},
    ]


def row(id="chat-1", request="Refund A-101, and tell me where B-202 is.", **fields):
    messages = [
        {"role": "system", "content": "You serve a shop."},
        {"role": "user", "content": request},
        *exchange(READ_A, {"id": "A-101", "status": "paid", "total": 20}),
        {"role": "assistant", "content": ASK},
        {"role": "user", "content": "Yes, please."},
        *exchange(REFUND, {"id": "A-101", "refunded": 20}),
        *exchange(READ_A, {"id": "A-101", "status": "refunded"}),
        *exchange(READ_B, {"id": "B-202", "status": "shipped"}),
        {"role": "assistant", "content": DONE},
        {"role": "user", "content": "Thanks, bye."},
        {"role": "assistant", "content": "Goodbye."},
    ]
    return {"id": id, "model": "m", "messages": messages, "tools": TOOLS} | fields


def steps(**fields):
    return steps_of_row(row(**fields), "a row")


def expecting(*calls, **more):
    return {"expected_actions": [{"name": c.name, "arguments": c.parsed_arguments()} for c in calls]} | more


def attempt(case, moves):
    """A move is text, a call or a list of calls. After the last, the candidate says goodbye."""
    left = iter(moves)

    def ask(messages):
        move = next(left, "Goodbye.")
        return Reply(move) if isinstance(move, str) else Reply(calls=move if isinstance(move, list) else [move]), 10.0

    transcript = play(case, EpisodeWorld(case, SCORER), ask)
    return transcript, judge(case, transcript, SCORER)


def serving(moves):
    """The same for a FakeModel."""

    def answer(body):
        turn = sum(message["role"] == "assistant" for message in body["messages"])
        move = [*moves(body), "Goodbye."][min(turn, len(moves(body)))]
        return completion(text=move) if isinstance(move, str) else completion((move.name, move.arguments))

    return answer
