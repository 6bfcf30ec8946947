"""Ends a flow that makes no progress and starts it again, and shows `flywheel serve` that the scheduler is alive."""

import asyncio
import os
import signal
from collections.abc import Mapping
from contextlib import suppress
from uuid import UUID

from prefect import get_client
from prefect.runner import Runner

from flywheel.core.child_processes import HEARTBEAT_SECONDS, beat
from flywheel.core.errors import describe_safely
from flywheel.core.progress import say
from flywheel.status.flow_runs import FlowRun, Stillness, note_hang
from flywheel.workspace import Workspace

_ENDING_SECONDS = 60  # for Prefect to see that the process has gone


async def beat_while_polling(runner: Runner, *, is_shared: bool) -> None:
    """A poll needs the server's answer. Starting again would not mend somebody else's server."""
    polled = None
    while True:
        await asyncio.sleep(HEARTBEAT_SECONDS)
        if is_shared or runner.last_polled != polled:
            beat()
        polled = runner.last_polled


async def end_hung_flows(workspace: Workspace, deployments: Mapping[str, UUID]) -> None:
    limit, stillness = 60 * workspace.settings.schedules.hang_minutes, Stillness(workspace)
    while True:
        await asyncio.sleep(HEARTBEAT_SECONDS)
        try:
            for run in stillness.after(HEARTBEAT_SECONDS, limit):
                if _end(run):
                    say(note_hang(workspace, run, limit))
                    if not run.follows_hang:  # one that hangs every time waits for its schedule
                        await _start_again(deployments[run.flow])
        except Exception as error:  # such as a full disk, which is no reason to stop the other flows
            say(f"Hung flows could not be looked after: {describe_safely(error)}")


def _end(run: FlowRun) -> bool:
    """Only one that we started. Stages can be killed at any point and lose nothing."""
    with suppress(ProcessLookupError, PermissionError):
        if run.process and run.process != os.getpid() and os.getpgid(run.process) == os.getpgrp():
            os.kill(run.process, signal.SIGKILL)
            return True
    return False


async def _start_again(deployment_id: UUID) -> None:
    """Once the killed run has given up its slot, or the new one would be cancelled."""
    async with get_client() as client:
        for _ in range(_ENDING_SECONDS):
            await asyncio.sleep(1)
            limit = (await client.read_deployment(deployment_id)).global_concurrency_limit
            if not limit or not limit.active_slots:
                break
        await client.create_flow_run_from_deployment(deployment_id)
