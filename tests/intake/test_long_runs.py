"""A run whose spans each repeat the history."""

import json
import random
import tracemalloc
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flywheel.erasure.mentions import Mention
from flywheel.intake import accepting
from flywheel.intake.accepting import accept
from flywheel.intake.chunks import Contents, merge, seal, unseal
from flywheel.intake.erasure import erase_from_spool, find_in_spool
from flywheel.intake.groups import open_groups
from flywheel.intake.ingest import drain_spool
from flywheel.spans import folding
from flywheel.spans.assemble import assemble
from flywheel.spans.folding import folded, unfolded
from flywheel.spans.records import Event, LogRecord
from tests.dialects.spans import ASK, PRODUCERS, answer, calling, chat, recording, span
from tests.intake.traffic import bytes_on_disk, stored

ADDRESS = "kim.larsen@example.org"


def long_run(steps, *, name="run", shape="growing", says=None, **fields):
    """Each result has 4 KB. They are digits, which scrubbing is quick with."""
    chance, history = random.Random(name), []
    for number in range(steps):
        reply = calling((f"c{number}", "get_order", {"order_id": str(number)}))
        system = {"role": "system", "content": f"It is {number * (shape == 'with a clock')} o'clock."}
        seen = [system, ASK, *history[-40 * (shape == "sliding") :]]
        yield chat(number, reply, seen, {"session.id": name}, **fields)
        result = json.dumps([chance.random() for _ in range(200)] + [says] * (number == 20))
        history += [reply, answer(f"c{number}", result)]


def send(workspace, spans):
    with workspace.open_spool() as spool:
        return [accept(workspace, spool, Contents([one])) for one in spans]


def in_spool(workspace):
    """All that the key can still read."""
    with workspace.open_spool() as spool, spool.transaction():
        parts = [unseal(workspace.key, *body) for body in spool.bodies(spool.ids()).values()]
        [(pieces,)] = spool.rows("SELECT count(*) FROM pieces")
    return [one for part in parts for one in part.spans], pieces


@pytest.mark.parametrize("shape", ["growing", "with a clock", "sliding"])
def test_spool_and_memory_follow_the_distinct_text(workspace, shape):
    spans, distinct = list(long_run(70, shape=shape)), 70 * 4400
    send(workspace, spans)
    tracemalloc.start()
    with workspace.open_spool() as spool:
        (group,) = open_groups(spool, workspace.key, range(101), needs_consent=False)
    conversations = assemble(group.contents.spans)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert conversations == assemble(spans)
    assert sum(entry.size for entry in group.entries) < 5 * distinct
    assert peak < 20 * distinct


def test_a_run_is_stored_whole_and_a_late_span_joins_it(workspace):
    *spans, late = long_run(14)
    send(workspace, spans)
    assert b"get_order" not in bytes_on_disk(workspace)
    drain_spool(workspace, only_idle=False)
    kept, pieces = in_spool(workspace)
    assert (list(map(unfolded, kept)), pieces) == (spans, 0)
    send(workspace, [late])
    drain_spool(workspace, only_idle=False)
    assert [(len(step.messages), step.gaps) for step in stored(workspace)] == [(2 + 2 * n, ()) for n in range(14)]


def test_past_the_limit_spans_are_refused_and_doctor_and_the_report_say_so(workspace, cli, monkeypatch):
    monkeypatch.setattr(accepting, "MAX_BYTES", 300_000)
    receipts = send(workspace, long_run(40))
    refused = sum(receipt.rejected for receipt in receipts)
    assert 0 < refused < 20 and "distinct text" in receipts[-1].problem
    assert f"over its limit: {refused}" in cli("doctor").out and "Start a new trace" in cli("doctor").out
    assert json.loads(cli("report", "--json").out)["refused_over_limit"] == refused
    assert f"over its limit: {refused}" in " ".join(cli("report").out.split())
    assert json.loads(cli("report", "--json", "--until", "2020-01-01").out)["refused_over_limit"] == 0


@pytest.mark.parametrize("trace", ["t1", "another"])
def test_erasure_finds_a_person_in_shared_pieces_and_leaves_the_others(workspace, trace):
    others = list(long_run(24, name="others", says=f"x{ADDRESS}", trace=trace))
    send(workspace, others)
    _, pieces = in_spool(workspace)
    send(workspace, long_run(24, name="theirs", says=ADDRESS))
    (found,) = find_in_spool(workspace, Mention(ADDRESS).is_in)
    assert erase_from_spool(workspace, found).spans == 24
    kept, left = in_spool(workspace)
    assert (list(map(unfolded, kept)), left) == (others, pieces)


@pytest.mark.parametrize("offset", [-22, -11, 0, 511])
def test_a_mention_is_found_across_a_cut_and_the_cut_makes_none(workspace, offset):
    def noting(name, text):
        return span(0, {"session.id": name, "note": " " * (2**14 - offset - 22) + text + " " * 2**15}, trace=name)

    send(workspace, [noting("theirs", ADDRESS), noting("longer", f"{ADDRESS}.uk"), noting("other", f"x{ADDRESS}")])
    assert find_in_spool(workspace, Mention(ADDRESS).is_in) == {
        frozenset([workspace.key.pseudonym("conversation", "theirs")])
    }


def test_a_lost_piece_sets_its_trace_aside(workspace):
    send(workspace, long_run(12))
    with workspace.open_spool() as spool, spool.transaction():
        spool.rows("DELETE FROM pieces WHERE id = 2")
    assert drain_spool(workspace, only_idle=False).traces_set_aside == 1


def test_folded_copies_from_two_exporters_merge():
    *_, whole = long_run(12)
    own = replace(whole, attributes=whole.attributes | {"flywheel.sampling.probability": 0.5})
    other = replace(whole, attributes=whole.attributes | {"extra": ["a"]})
    (merged,) = merge([Contents([folded(own, {})]), Contents([folded(other, {})])]).spans
    assert merged.bulk and [unfolded(merged)] == merge([Contents([own]), Contents([other])]).spans


@pytest.mark.parametrize("producer", PRODUCERS)
def test_every_recording_gives_the_same_steps_folded(workspace, monkeypatch, producer):
    monkeypatch.setattr(folding, "LEAST_FOLDED", 1)
    spans, logs = recording(producer)
    opened = unseal(workspace.key, seal(workspace.key, Contents(spans, logs), set(), None).sealed)
    assert any(one.bulk for one in opened.spans)
    assert assemble(opened.spans, opened.logs) == assemble(spans, logs)


TEXTS = st.builds(str.__mul__, st.sampled_from(["role", "é\ud83d", '"\\\n', "x"]), st.sampled_from([0, 1, 3000, 9000]))
VALUES = st.recursive(TEXTS | st.integers() | st.floats(allow_nan=False) | st.none(), st.lists, max_leaves=3)
ATTRIBUTES = st.dictionaries(st.sampled_from(["a", "b.0.c", "session.id", "flywheel.consent"]), VALUES)


@settings(max_examples=40)
@given(ATTRIBUTES, ATTRIBUTES, VALUES)
def test_folding_loses_nothing(attributes, details, body):
    for record in (span(0, attributes, events=[Event("e", details)]), LogRecord(attributes=attributes, body=body)):
        assert unfolded(folded(record, {})) == record
