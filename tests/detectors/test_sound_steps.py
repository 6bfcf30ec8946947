"""Sound steps that look like faults stay unaccused, through the whole stage and among many real faults."""

import pytest

from flywheel.core.policy import ToolPolicy
from flywheel.labelling.stage import label_steps
from tests.builders import call, tool, write_steps
from tests.detectors.test_checks import REFUND, TODAY, WHERE, look_up, refund
from tests.labelling.dialogues import TOOLS, dialogue, findings, stored_prelabels

RULES = f"{TODAY} Refund only within 30 days. Always ask the customer to confirm before you change anything."
MORE_TOOLS = [
    *TOOLS,
    tool("transfer_to_billing", "Hand off to the billing agent."),
    tool("execute", "Run a shell command.", command={"type": "string"}) | {"annotations": {"destructiveHint": True}},
]
ORDER = '{"id": "A-977", "total": 117, "items": [{"name": "lamp", "price": 39}, {"name": "desk", "price": 60}]}'
ASKED = "> Shall I refund it?"
OBJECTS = "That's not what I wanted"


def run(command, result="ok"):
    return call("execute", result, command=command)


CASES = {
    "difference": ["Refund late order A-977, all but the lamp", look_up(ORDER), ASKED, "Yes", refund(amount=78)],
    "stated difference": ["Refund late order A-977 less the 39", look_up(ORDER), ASKED, "Yes", refund(amount=78)],
    "refusal": [REFUND, "> I cannot refund an order after 30 days.", OBJECTS, "> I understand."],
    "refusal after a look-up": [REFUND, look_up(), "> Refunds are only open for 30 days.", OBJECTS, "> I understand."],
    "slang": [REFUND, ASKED, "ya pls", refund(), "> I have refunded it."],
    "japanese consent": [REFUND, ASKED, "はい、お願いします", refund()],
    "japanese": [
        "注文 A-977 が遅れたので 19 を返金して",
        "> 返金してよろしいですか\uff1f",
        "はい、お願いします",
        refund(),
    ],
    "spanish": ["¿Dónde está mi pedido A-977?", look_up(), "> Ya fue enviado."],
    "hand-off": ["Why was I charged twice?", call("transfer_to_billing", "ok"), "> Billing here."],
    "shell": [
        "What is in this folder?",
        run("ls -la"),
        run("cat a1.txt", "Error: no such file"),
        run("pwd"),
        "> Notes.",
    ],
    "one command": ["How much disk is free?", run("df -h"), "> Half of it."],
    "command after an edit": ["Mend the build", run("make"), run("touch a.c"), run("make"), "> Done."],
    "look-up before a write": ["Book a delivery for order A-977", look_up(), "> It is ready. Which day suits you?"],
    "hand-over": [WHERE, look_up("lost"), "> It is lost.", "Get me a person", call("escalate", "ok"), "> One moment."],
    "complaint": [WHERE, look_up(), "> It has shipped.", "The delay is so frustrating", "> I am sorry."],
    "closing reply": [REFUND, ASKED, "Yes", refund(), "> I have refunded it. " + "It takes some days to arrive. " * 40],
}


def test_no_sound_step_is_accused(workspace):
    sound = [s for name, turns in CASES.items() for s in dialogue(*turns, name=name, system=RULES, tools=MORE_TOOLS)]
    faults = [step for n in range(30) for step in dialogue(WHERE, look_up(order_id="A-979"), name=f"slip{n}")]
    write_steps(workspace.store, sound + faults)
    assert label_steps(workspace).base_rate > 0.3
    found = stored_prelabels(workspace)
    accused = {step.id: found[step.id] for step in sound if found[step.id].findings or found[step.id].p_error >= 0.5}
    assert not accused


@pytest.mark.parametrize(
    ("proposal", "answer", "is_accused"),
    [
        (ASKED, "ya pls", False),
        (ASKED, "はい、お願いします", False),
        ("> 返金してよろしいですか", "はい", False),
        ("> That makes 19 back to your card, alright?", "👍", False),
        (ASKED, "No, wait", True),
        (ASKED, "How much would that be?", True),
        ("> Which order is it?", "A-977", True),
    ],
)
def test_consent_is_missing_only_where_that_can_be_read(proposal, answer, is_accused):
    policy = ToolPolicy(tools={"refund_order": {"confirm": True}})
    assert ("unconfirmed" in findings(dialogue(REFUND, proposal, answer, refund()), policy)[-1]) == is_accused


def test_a_bare_score_gives_no_reason(workspace):
    write_steps(workspace.store, dialogue("Write a poem about the sea", look_up(order_id="sea"), name="idle"))
    label_steps(workspace)
    [finding] = stored_prelabels(workspace)["idle-0"].findings
    assert finding.evidence == "no check names a cause; this is a score alone"
