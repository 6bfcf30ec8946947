"""A conversation that arrives turn by turn."""

import json
from dataclasses import replace

import pytest

from benchmarks.default_models import name_model
from flywheel.export.steps import exported_steps
from flywheel.intake import rescrubbing
from flywheel.intake.scrubbing import scrub_and_store
from flywheel.privacy import conversations
from flywheel.privacy.scrubber import Scrubber
from flywheel.privacy.settings import PrivacySettings
from tests.builders import step
from tests.privacy.conftest import KEY


def said(question, answer="Noted."):
    return [{"role": "user", "content": question}, {"role": "assistant", "content": answer}]


def called(result, **arguments):
    call = {"id": "c", "type": "function", "function": {"name": "find", "arguments": json.dumps(arguments)}}
    result = {"role": "tool", "tool_call_id": "c", "content": json.dumps(result)}
    return [{"role": "assistant", "tool_calls": [call]}, result]


START = [
    {"role": "system", "content": "You help with orders."},
    *said("I am John Smith, on +1 415 867 5309. It is under table."),
    *called({"product": "Hudson Grey", "order_id": "4155550123"}, email="js@acme.org"),
    *(message for number in range(4) for message in said(f"Filler {number}.")),
]
LATER = {
    "a known name": said("Tell SMITH that it came."),
    "a new name": said("Give it to Priya Raman."),
    "a user name made of earlier names": said("Try jsmith."),
    "a piece of an earlier number": called({}, area_code="415", line="8675309"),
    "an earlier business value": said("Is Hudson Grey in stock?"),
    "a late discovery": called({}, last_name="Table"),
    "an answer": [*said("Help.", "What is your PIN?"), *said("4471")],
}


def turn(messages):
    return step(f"turn-{len(messages)}", messages=json.loads(json.dumps(messages)), conversation_id="c", calls=())


@pytest.mark.parametrize("later", LATER.values(), ids=LATER)
def test_a_later_turn_is_scrubbed_as_if_all_were_read_again(later):
    running, restarted = (Scrubber(KEY, PrivacySettings(), name_model()) for _ in range(2))
    (first,) = running.conversations([[turn(START)]], {})
    vaults = {first.conversation_id: first.discoveries}
    (got,), (expected,) = (one.conversations([[turn(START + later)]], vaults) for one in (running, restarted))
    assert got.steps == expected.steps and set(got.discoveries) == set(expected.discoveries)


def test_an_edited_history_is_read_again(scrubber):
    (first,) = scrubber.conversations([[turn(START)]], {})
    edited = [*START[:5], *said("Mail ada@acme.org."), *START[7:], *said("Go on.")]
    (second,) = scrubber.conversations([[turn(edited)]], {first.conversation_id: first.discoveries})
    text = second.steps[0].messages[5].text
    assert text.startswith("Mail ") and "ada@" not in text


def test_a_new_person_costs_no_reading_of_the_history_and_a_late_one_leaves_it(workspace, monkeypatch):
    messages = START + said("Go on.")
    for known in (START, messages):
        scrub_and_store(workspace, [[turn(known)]])
    with monkeypatch.context() as patch:
        read, original = [], conversations.Conversation.read
        patch.setattr(conversations.Conversation, "read", lambda *given: read.append(given[1]) or original(*given))
        patch.setattr(rescrubbing, "Rescrubber", None)
        messages += LATER["a new name"]
        scrub_and_store(workspace, [[turn(messages)]])
    assert "Give it to Priya Raman." in read and "Filler 1." not in read
    scrub_and_store(workspace, [[replace(turn(messages + LATER["a late discovery"]), index=9)]])
    stored = json.dumps([row["messages"] for row in exported_steps(workspace)]).lower()
    assert "priya" not in stored and "table" not in stored
