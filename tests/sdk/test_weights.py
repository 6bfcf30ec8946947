"""Seeded simulations, through the SDK and the server's own reading of its spans."""

import itertools
import math
import random
from collections import Counter
from contextlib import nullcontext

import pytest

import flywheel
from flywheel.core.sampling import position
from flywheel.spans.assemble import assemble
from flywheel.spans.otlp_protobuf import spans_from_protobuf
from tests.sdk.agent import LUCKY, say, turn

POLICY = {"sample_rate": 0.2, "tool_rates": {"refund": 0.6, "ping": 0.1}}


def play(conversation_id, seed, tracer):
    """One conversation, and its true counts."""
    chance, truth = random.Random(seed), Counter(conversations=1)
    has_roots = chance.random() < 0.7
    for _ in range(chance.choice([1, 1, 2, 3])):
        name = chance.choices(["look", "refund", "ping"], [6, 1, 3])[0]
        fails, is_invalid, is_disliked, is_traced = (chance.random() < share for share in (0.04, 0.02, 0.05, 0.5))
        arguments = "{}" if is_invalid else '{"order_id": "A-1"}'
        root = tracer.start_as_current_span("request") if has_roots else nullcontext()
        with flywheel.context(conversation_id=conversation_id), root:
            turn(name, arguments, "Error: down" if fails else "shipped", is_traced=is_traced, is_told=True)
            if is_disliked:
                flywheel.feedback(-1)
        truth.update({"steps": 2, "steps by whole conversations": 2, name: 1, "failed": fails, "invalid": is_invalid})
    return truth


def simulate(sdk, sink, tracer, seed_of_conversation):
    """The true counts, the kept counts, and each kept conversation's weighted counts."""
    truth, kept, weighted = Counter(), Counter(), []
    for number, (conversation_id, seed) in enumerate(seed_of_conversation.items()):
        truth += play(conversation_id, seed, tracer)
        if number % 100 == 0:
            assert sdk.flush(60)
    assert sdk.flush(60)
    for steps in assemble(span for body in sink.trace_bodies for span in spans_from_protobuf(body)):
        counts = Counter()
        for step in steps:
            names = ["steps"]
            for call in step.calls:
                names += [call.name] + ["failed"] * call.result.is_error + ["invalid"] * (call.arguments == "{}")
            kept.update(names)
            counts.update(dict.fromkeys(names, step.weight))
        if whole := steps[0].conversation_probability:
            counts.update({"conversations": 1 / whole, "steps by whole conversations": len(steps) / whole})
        weighted.append(counts)
    return truth, kept, weighted


def test_weighted_counts_recover_the_true_traffic(start, sink, tracer):
    traffic = {f"simulated-{number}": number for number in range(2000)}
    truth, kept, weighted = simulate(start(**POLICY), sink, tracer, traffic)
    for name, true in truth.items():
        parts = [counts[name] for counts in weighted]
        estimate, standard_error = sum(parts), math.hypot(*parts)  # the error is slightly overstated
        print(f"{name}: true {true}, kept {kept[name]}, weighted {estimate:.0f} ± {standard_error:.0f}")
        assert estimate == pytest.approx(true, abs=3 * standard_error)
    # Unweighted, the same sample would be far out.
    assert kept["failed"] / kept["steps"] > 3 * truth["failed"] / truth["steps"]


def test_over_every_way_that_the_hash_can_fall_they_are_exact(start, sink, tracer):
    """Each conversation is played once in every tenth of the hash's range, so no luck is left."""
    ids = (f"simulated-{number}" for number in itertools.count())
    traffic = {
        next(name for name in ids if int(position(name) * 10) == tenth): seed
        for seed in range(60)
        for tenth in range(10)
    }
    truth, _, weighted = simulate(start(**POLICY), sink, tracer, traffic)
    assert len(truth) == 8
    assert dict(sum(weighted, Counter())) == pytest.approx(dict(truth))


def test_weights_are_exact_when_memory_ends_some_waits_for_feedback(start, sink, tracer):
    """The same traffic is played in every tenth of the hash's range. Only the newest turns can wait for the thumbs."""
    sdk = start(sample_rate=0.1, max_memory_bytes=2**20)
    ids = (f"simulated-{number}" for number in itertools.count())
    for tenth in range(10):
        conversations = [next(name for name in ids if int(position(name) * 10) == tenth) for _ in range(12)]
        for conversation in conversations:
            with flywheel.context(conversation_id=conversation):
                say("x" * 40_000)
            sdk._pipeline.flush(10, ends_waits=False)
        for conversation in conversations[::2]:
            flywheel.feedback(-1, conversation_id=conversation)
        assert sdk.flush()
    conversations = assemble(span for body in sink.trace_bodies for span in spans_from_protobuf(body))
    steps = [step for steps in conversations for step in steps]
    disliked = [step.weight for step in steps if step.feedback]
    assert (sum(step.weight for step in steps), sum(disliked), set(disliked)) == (120, 60, {1, 10})


def test_later_feedback_reaches_the_steps_and_leaves_their_weight(start, sink):
    sdk = start(**POLICY)
    with flywheel.context(conversation_id=LUCKY, user_id="u-1", prompt_version="v3"):
        turn()
    sdk.flush()
    flywheel.feedback(-1, conversation_id=LUCKY)
    sdk.flush()
    ((_, answer),) = assemble(span for body in sink.trace_bodies for span in spans_from_protobuf(body))
    assert (answer.feedback, answer.weight, answer.user_id, answer.prompt_version) == (-1, 5, "u-1", "v3")
