import json
from dataclasses import replace

import pytest

from flywheel.episodes.promotion import promote_episodes
from flywheel.records import Gap
from flywheel.regression.sets import load_set
from tests.builders import call, tool, write_lines, write_steps
from tests.episodes.support import ASK, DONE, READ_A, REFUND, RIGHT, attempt, exchange, expecting, row, steps
from tests.regression.shop import label, store

WRITE, LAST = 2, -1


def test_expectations_get_the_stand_ins_of_their_conversation(workspace, cli, tmp_path):
    made = call("update_contact", user_id="mara_okafor_7731", email="mara.okafor@northmail.org")
    messages = [
        {"role": "user", "content": "I am Mara Okafor, user mara_okafor_7731. Use mara.okafor@northmail.org now."},
        *exchange(made, "Saved."),
        {"role": "assistant", "content": "We now write to mara.okafor@northmail.org."},
    ]
    metadata = expecting(made, expected_outputs=["mara.okafor@northmail.org"])
    tools = [tool("update_contact", user_id="string", email="string")]
    cli("ingest", write_lines(tmp_path / "rows.jsonl", [row(messages=messages, tools=tools, metadata=metadata)]))
    assert json.loads(cli("episodes", "promote", "--json").out)["origins"] == {"given": 1}
    assert not any("okafor" in path.read_text().lower() for path in (workspace.home / "sets").rglob("*.json"))
    (case,) = load_set(workspace, "episodes").cases
    words = case.messages[0].text.split()
    heard = call("update_contact", user_id=words[5].rstrip("."), email=words[7])
    assert attempt(case, [heard, f"We now write to {words[7]}."])[1].outcome == "pass"
    assert not attempt(case, [made, DONE])[1].passed


def test_confirmed_writes_and_a_confirmed_end_make_an_episode_under_the_policy(workspace):
    (workspace.home / "policy.yaml").write_text("tools: {refund_order: {confirm: true, after: get_order}}")
    stored = steps()
    store(workspace, stored, [label(stored[WRITE]), label(stored[LAST])])
    first = promote_episodes(workspace)
    (case,) = load_set(workspace, "episodes").cases
    assert (case.provenance.origin, case.provenance.labelled_by) == ("confirmed", "ada")
    assert attempt(case, RIGHT)[1].passed
    assert attempt(case, [REFUND, DONE])[1].classes == {"order_swap", "unsafe_write"}
    assert promote_episodes(workspace) == replace(first, is_new=False)


def test_what_is_left_out_and_why(workspace):
    def confirmed(stored):
        return [label(stored[WRITE]), label(stored[LAST])]

    def without_the_yes(stored):
        return [replace(s, messages=[m for m in s.messages if m.text != "Yes, please."]) for s in stored]

    situations = [
        (
            "a write or the last step is not confirmed",
            list,
            lambda s: [label(s[LAST]), label(s[WRITE], source="model")],
        ),
        ("a write or the last step is not confirmed", list, lambda s: [label(s[WRITE])]),
        ("a step is labelled faulty", list, lambda s: [*confirmed(s), label(s[0], "error", "rule")]),
        ("sampling may not have kept it whole", lambda s: [replace(x, conversation_probability=None) for x in s], None),
        ("gaps prevent replay", lambda s: [replace(s[0], gaps=(Gap.RESULTS,)), *s[1:]], None),
        ("its steps are not one thread", lambda s: s[:3] + s[4:], None),
        ("its steps are not one thread", without_the_yes, None),
        ("its tools change on the way", lambda s: [replace(s[0], tools=s[0].tools[:1]), *s[1:]], None),
    ]
    conversations = [change(steps(id=f"chat-{number}")) for number, (_, change, _) in enumerate(situations)]
    labels = [
        item for s, (_, _, make) in zip(conversations, situations, strict=True) for item in (make or confirmed)(s)
    ]
    conversations += [steps(id="typo", metadata=expecting(call("refund")))]
    conversations += [steps(id="shape", metadata={"expected_actions": ["refund_order"]})]
    store(workspace, [step for stored in conversations for step in stored], labels)
    done = promote_episodes(workspace)
    reasons = [reason for reason, _, _ in situations]
    assert (done.version, sum(done.left_out.values())) == (None, len(conversations))
    assert {reason: done.left_out[reason] for reason in reasons} == {r: reasons.count(r) for r in reasons}


def test_without_a_write_a_candidate_that_does_nothing_fails(workspace):
    hand_over = call("transfer_to_human", summary="Wants a manager.")
    messages = [*row()["messages"][:4], *exchange(hand_over, "Transferred.")]
    store(workspace, steps(messages=messages))
    promote_episodes(workspace)
    (case,) = load_set(workspace, "episodes").cases
    assert attempt(case, [READ_A, call("transfer_to_human", summary="In other words.")])[1].passed
    assert attempt(case, ["No."])[1].classes == {"missing_call"}


@pytest.mark.parametrize("result, outcome", [(None, "left_recording"), ({"refunded": 15}, "pass")])
def test_a_due_write_that_was_never_recorded_needs_a_result(workspace, result, outcome):
    due = call("refund_order", order_id="A-101", amount=15)
    action = {"name": due.name, "arguments": due.arguments, "result": result}
    write_steps(workspace.store, steps(metadata={"expected_actions": [action]}))
    promote_episodes(workspace)
    (case,) = load_set(workspace, "episodes").cases
    assert attempt(case, [READ_A, ASK, due, DONE])[1].outcome == outcome
    assert attempt(case, [READ_A, ASK, due, READ_A])[1].outcome == "left_recording"
    assert attempt(case, RIGHT)[1].classes == {"wrong_value"}


def test_a_cut_emoji_survives_in_a_recording(workspace):
    messages = [*row()["messages"][:2], *exchange(READ_A, "Paid \ud83d"), *row()["messages"][4:]]
    messages[5] = {"role": "user", "content": "Yes \ud83d"}
    write_steps(workspace.store, steps(messages=messages, metadata=expecting(REFUND)))
    promote_episodes(workspace)
    transcript, score = attempt(load_set(workspace, "episodes").cases[0], RIGHT)
    assert score.passed
    assert transcript.calls[0].result.content.startswith("Paid ")
