"""Registers the flows with Prefect, and runs them when they are due."""

import asyncio
from uuid import UUID

import httpx
from prefect import get_client
from prefect.client.schemas.actions import GlobalConcurrencyLimitUpdate
from prefect.client.schemas.objects import ConcurrencyLimitConfig, ConcurrencyLimitStrategy
from prefect.exceptions import ObjectNotFound
from prefect.runner import Runner
from prefect.server.schemas.schedules import CronSchedule
from prefect.types.entrypoint import EntrypointType

from flywheel.core.errors import FlywheelError
from flywheel.core.progress import say
from flywheel.workspace import Workspace

from .hangs import beat_while_polling, end_hung_flows
from .wheel import erase, ingest, judge, label, promote, regression, review

_FLOWS = (ingest, label, judge, review, promote, regression, erase)
# Each run picks up all that is left to do, so one that comes due during another has nothing to add.
_ONE_AT_A_TIME = ConcurrencyLimitConfig(limit=1, collision_strategy=ConcurrencyLimitStrategy.CANCEL_NEW)
_OWNER_TAG = "flywheel-workspace:"


def check_schedules(workspace: Workspace) -> None:
    for flow in _FLOWS:
        if (cron := getattr(workspace.settings.schedules, flow.fn.__name__)) and not _comes_due(cron):
            raise FlywheelError(
                f"{workspace.settings_path}: schedules.{flow.fn.__name__}: Prefect cannot run {cron!r}. "
                'Write five cron fields, such as "0 3 * * *", or "" for never.'
            )


def _comes_due(cron: str) -> bool:
    # Prefect reads a sixth field as seconds. Quartz puts seconds first, so its daily "0 0 3 * * *" would run monthly.
    try:
        return len(cron.split()) <= 5 and bool(asyncio.run(CronSchedule(cron=cron).get_dates(n=1)))
    except ValueError:
        return False


async def run_schedules(workspace: Workspace, address: str, *, is_shared: bool) -> None:
    schedules = workspace.settings.schedules
    runner = Runner(limit=len(_FLOWS), query_seconds=3)
    tag = _OWNER_TAG + workspace.key.fingerprint
    deployments = {}
    try:
        if is_shared:
            await _refuse_others_deployments(workspace, tag)
        for flow in _FLOWS:
            deployment = await flow.ato_deployment(
                schedules.deployment,
                cron=getattr(schedules, flow.fn.__name__) or None,
                tags=[tag],
                concurrency_limit=_ONE_AT_A_TIME,
                entrypoint_type=EntrypointType.MODULE_PATH,
            )
            deployments[flow.fn.__name__] = deployment_id = await runner.aadd_deployment(deployment)
            await _free_slot(deployment_id)
    except httpx.HTTPError as error:
        raise FlywheelError(
            f"The Prefect server did not take the flows ({type(error).__name__}). "
            "Check PREFECT_API_URL and its credentials, or unset it to use a local server."
        ) from None
    say(f"Flows: {address}")  # `flywheel serve` waits for this line
    watchers = asyncio.gather(beat_while_polling(runner, is_shared=is_shared), end_hung_flows(workspace, deployments))
    try:
        await runner.start()
    finally:
        watchers.cancel()


async def _refuse_others_deployments(workspace: Workspace, own_tag: str) -> None:
    """Registering replaces a deployment of the same name, and its runs would then go to either workspace."""
    async with get_client() as client:
        for flow in _FLOWS:
            name = f"{flow.name}/{workspace.settings.schedules.deployment}"
            try:
                found = await client.read_deployment_by_name(name)
            except ObjectNotFound:
                continue
            has_other_owner = any(tag.startswith(_OWNER_TAG) and tag != own_tag for tag in found.tags)
            if has_other_owner or not (found.entrypoint or "").startswith(f"{__package__}."):
                raise FlywheelError(
                    f"The Prefect server has a deployment {name} that is not this workspace's. Set another "
                    f"`deployment` under [schedules] in {workspace.settings_path}, or delete that one if it is unused."
                )


async def _free_slot(deployment_id: UUID) -> None:
    """A run that was killed with its server keeps the slot for ever, and every later run would be cancelled."""
    async with get_client() as client:
        limit = (await client.read_deployment(deployment_id)).global_concurrency_limit
        if limit and limit.name == f"deployment:{deployment_id}":  # any other may count the runs of others
            await client.update_global_concurrency_limit(limit.name, GlobalConcurrencyLimitUpdate(active_slots=0))
