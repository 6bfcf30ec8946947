"""Turns a stage into a Prefect task that keeps trace text out of Prefect's records."""

import functools
from collections.abc import Callable
from typing import Any, Concatenate, ParamSpec, TypeVar, cast

from prefect import get_run_logger, task
from prefect.cache_policies import NO_CACHE
from prefect.client.schemas import State

from flywheel.core.errors import FlywheelError, UnavailableError, describe_safely
from flywheel.core.starting_over import starting_over
from flywheel.workspace import Workspace

from .settings_isolation import in_users_folder

Arguments = ParamSpec("Arguments")
Counts = TypeVar("Counts")

RETRY_SECONDS = [10.0, 60.0]


def stage_task(stage: Callable[Concatenate[Workspace, Arguments], Counts]) -> Callable[Arguments, Counts]:
    """The task opens the workspace itself, logs the stage's counts, and tries again while a service is down."""

    @functools.wraps(stage, assigned=("__name__", "__qualname__", "__doc__"), updated=())
    def guarded(*arguments: Any, **options: Any) -> Counts:
        try:
            with in_users_folder():
                counts = starting_over(lambda: stage(Workspace(), *arguments, **options))
        except Exception as error:
            kind = UnavailableError if isinstance(error, UnavailableError) else FlywheelError
            failure = kind(describe_safely(error))
        else:
            get_run_logger().info("%s", counts)
            return counts
        raise failure  # outside the handler, since Prefect would log the original error with it

    del guarded.__wrapped__  # Prefect binds arguments by the signature, which no longer has the workspace
    as_task = task(
        cache_policy=NO_CACHE,
        persist_result=False,
        retries=len(RETRY_SECONDS),
        retry_delay_seconds=RETRY_SECONDS,
        retry_condition_fn=_is_outage,
    )
    return cast(Callable[Arguments, Counts], as_task(guarded))


def _is_outage(task: Any, task_run: Any, state: State[Any]) -> bool:
    return isinstance(state.result(raise_on_failure=False), UnavailableError)
