"""Stores keep the built-in detector's results until its version changes, so its behaviour must not change alone."""

import hashlib
import json
import zlib
from pathlib import Path

import numpy as np

from flywheel.core.policy import ToolPolicy
from flywheel.detectors import builtin
from tests.builders import call
from tests.detectors.test_checks import FAULTS, REFUND, SOUND, TODAY, WHERE, look_up, refund
from tests.labelling.dialogues import dialogue

RECORD = Path(__file__).with_name(f"builtin_v{builtin.VERSION}.json")
POLICY = ToolPolicy(tools={"refund_order": {"confirm": True, "after": ["get_order"]}})
MORE = [
    [REFUND, refund("Error: over the total", amount=190), refund()],
    [WHERE, look_up(), "> Shipped.", "That's not what I asked", call("escalate")],
    ["Book a delivery for an order.", look_up()],
    ["I need it", "> Shall I book a delivery for an order?", "Yes", refund()],
    ["Look up an order by its id, A-977. Get the weather forecast for a city.", look_up()],
]


def embed(texts):
    """Sums of seeded word vectors, since a real model's last digits depend on the CPU."""

    def vector(text):
        words = [word.strip(".:?,") for word in text.lower().split()] or [""]
        total = sum(np.random.RandomState(zlib.crc32(word.encode())).normal(size=64) for word in words)
        return total / np.linalg.norm(total)

    return {text: vector(text) for text in texts}


def behaviour():
    """A digest of each conversation's results, under a digest of the conversation."""
    conversations = {name_of(turns): turns for turns in [*(turns for _, _, turns, _ in FAULTS), *SOUND, *MORE]}
    batch = [dialogue(*turns, name=name, system=TODAY) for name, turns in conversations.items()]
    vectors = {}

    def cached(texts):
        vectors.update(embed(texts.keys() - vectors.keys()))
        return vectors

    results = [builtin.BuiltinChecks(policy, cached).detect(batch) for policy in (ToolPolicy(), POLICY)]
    return {
        steps[0].conversation_id: digest([plain(result[step.id]) for result in results for step in steps])
        for steps in batch
    }


def name_of(turns):
    return digest([t if isinstance(t, str) else [t.name, t.arguments, t.result and t.result.content] for t in turns])


def plain(detection):
    findings = sorted([each.check, each.error_class, each.evidence, each.subject] for each in detection.findings)
    numbers = detection.signals | {"vector": detection.vector[0]}
    return findings, {name: round(float(value), 6) + 0.0 for name, value in numbers.items()}


def digest(value):
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:12]


def test_the_builtin_checks_do_not_change_without_a_new_version():
    advice = "Raise builtin.VERSION, run `python -m tests.detectors.test_version`, and delete the older record."
    assert RECORD.exists(), advice
    recorded, found = json.loads(RECORD.read_text()), behaviour()
    # A conversation that was added to the checks' tests since is not held against the record.
    assert {name: found.get(name) for name in recorded} == recorded, advice


if __name__ == "__main__":
    text = json.dumps(behaviour(), indent=0)
    with RECORD.open("x") as file:  # a version's record is never rewritten
        print(text, file=file)
