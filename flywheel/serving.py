"""`flywheel serve`: the receiver, Argilla and the schedules together."""

import signal
import time
from contextlib import ExitStack, closing, suppress

from flywheel.errors import FlywheelError, UnavailableError
from flywheel.intake.receiver import receiving
from flywheel.locks import locked
from flywheel.progress import say
from flywheel.review.reviewer import Reviewer, open_reviewer
from flywheel.scheduler import Scheduler
from flywheel.workspace import Workspace

_CHECK_SECONDS = 10


def serve(workspace: Workspace) -> None:
    """Run until SIGINT or SIGTERM, then stop every part."""
    intake = workspace.settings.intake
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), ExitStack() as parts:
        try:
            parts.enter_context(locked(workspace.home / "locks" / "serve", wait=False))
        except BlockingIOError:
            raise FlywheelError(f"{workspace.home} is already being served. Stop that process first.") from None
        parts.enter_context(receiving(workspace, intake.host, intake.port, intake.grpc_port if intake.grpc else None))
        say("Starting Prefect and Argilla.")
        scheduler = parts.enter_context(closing(Scheduler(workspace)))
        reviewer = open_reviewer(workspace)
        parts.enter_context(reviewer.running())
        say(f"Flows: {scheduler.wait_until_ready()}\n{describe_login(reviewer)}\nServing. Ctrl-C stops everything.")
        parts.callback(say, "Stopping.")
        while True:
            time.sleep(_CHECK_SECONDS)
            scheduler.restart_if_stopped()
            try:
                with reviewer.running():  # starts the local server again if it has died
                    pass
            except FlywheelError as error:
                say(str(error))


def describe_login(reviewer: Reviewer) -> str:
    try:
        login = reviewer.login()
    except UnavailableError as error:  # no reason to stop receiving
        return f"Review: {error}"
    return f"Review: {login.url}  user {login.user}" + (f"  password {login.password}" if login.password else "")
