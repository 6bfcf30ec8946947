import random
import subprocess
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import httpx

from flywheel.erasure.stage import finish_erasures
from flywheel.intake.health import intake_status
from flywheel.intake.ingest import drain_spool
from flywheel.workspace import Workspace
from tests.intake.traffic import model_span, receive, span, stored, tool_span, traces


def spans_of(number):
    """Only the roots name the conversation, and the last one's refuses consent."""
    for turn in range(2):
        trace, consent = f"{number}-{turn}", False if (number, turn) == (11, 1) else None
        yield span(trace, "root", second=turn, conversation=f"chat-{number}", consent=consent)
        yield model_span(trace, f"Where is order A-{number}{turn}?", second=turn)
        yield tool_span(trace, f"parcel {number}{turn} shipped")


def steps_in(workspace):
    return sorted((replace(step, stored_at=None) for step in stored(workspace)), key=lambda step: step.id)


def test_conversations_split_over_three_receivers_give_the_store_of_one(workspace, spawn, monkeypatch, tmp_path):
    monkeypatch.setenv("FLYWHEEL_TOKEN", "secret")  # so that the refusal erases what the first drain stored
    processes = [spawn("receive", "--port", 0, stderr=subprocess.PIPE, text=True) for _ in range(3)]
    urls = [process.stderr.readline().split()[-1] for process in processes]
    spans = [item for number in range(12) for item in spans_of(number)]
    sendings = list(enumerate(spans))  # so each span of a trace goes to another receiver
    sendings += [(number + 1, item) for number, item in sendings[::5]]  # as after an answer that was lost
    random.Random(0).shuffle(sendings)

    def send(sending):
        try:
            return client.post(f"{urls[sending[0] % 3]}/v1/traces", json=traces(sending[1])).status_code
        except httpx.TransportError:
            return client.post(f"{urls[0]}/v1/traces", json=traces(sending[1])).status_code

    headers = {"Authorization": "Bearer secret"}
    with (
        httpx.Client(headers=headers, trust_env=False, verify=False, timeout=60) as client,
        ThreadPoolExecutor(6) as pool,
    ):
        assert set(pool.map(send, sendings[:40])) == {200}
        replies = pool.map(send, sendings[40:])
        processes[2].kill()
        drain_spool(workspace, only_idle=False)  # of half conversations, while the rest comes in
        assert set(replies) == {200}
    for process in processes[:2]:
        process.terminate()
        assert (process.communicate(timeout=60)[1], process.returncode) == ("", 0)
    drain_spool(workspace, only_idle=False)
    finish_erasures(workspace)

    alone = Workspace(tmp_path / "alone")
    receive(alone, traces(*spans))
    drain_spool(alone, only_idle=False)
    assert steps_in(workspace) == steps_in(alone)
    assert len(steps_in(alone)) == 22 and all(step.calls[0].result for step in steps_in(alone))
    assert intake_status(workspace)["spans_waiting"] == 0
