"""Registers the flows with Prefect, and runs them when they are due."""

import asyncio
from collections.abc import Callable
from uuid import UUID

import httpx
from prefect import get_client
from prefect.client.schemas.actions import GlobalConcurrencyLimitUpdate
from prefect.client.schemas.objects import ConcurrencyLimitConfig, ConcurrencyLimitStrategy
from prefect.runner import Runner
from prefect.types.entrypoint import EntrypointType

from flywheel.errors import FlywheelError
from flywheel.workspace import Workspace

from .wheel import erase, ingest, label, promote, regression, review

_FLOWS = (ingest, label, review, promote, regression, erase)
# Each run picks up all that is left to do, so one that comes due during another has nothing to add.
_ONE_AT_A_TIME = ConcurrencyLimitConfig(limit=1, collision_strategy=ConcurrencyLimitStrategy.CANCEL_NEW)


def run_schedules(workspace: Workspace, on_ready: Callable[[], None]) -> None:
    asyncio.run(_run(workspace, on_ready))


async def _run(workspace: Workspace, on_ready: Callable[[], None]) -> None:
    schedules = workspace.settings.schedules
    runner = Runner(limit=len(_FLOWS), query_seconds=3)
    try:
        for flow in _FLOWS:
            deployment = await flow.ato_deployment(
                schedules.deployment,
                cron=getattr(schedules, flow.fn.__name__) or None,
                concurrency_limit=_ONE_AT_A_TIME,
                entrypoint_type=EntrypointType.MODULE_PATH,
            )
            await _free_slot(await runner.aadd_deployment(deployment))
    except httpx.HTTPError as error:
        raise FlywheelError(
            f"The Prefect server did not take the flows ({type(error).__name__}). "
            "Check PREFECT_API_URL and its credentials, or unset it to use a local server."
        ) from None
    on_ready()
    await runner.start()


async def _free_slot(deployment_id: UUID) -> None:
    """A run that was killed with its server keeps the slot for ever, and every later run would be cancelled."""
    async with get_client() as client:
        if limit := (await client.read_deployment(deployment_id)).global_concurrency_limit:
            await client.update_global_concurrency_limit(limit.name, GlobalConcurrencyLimitUpdate(active_slots=0))
