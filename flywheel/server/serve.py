"""`flywheel serve`: the dashboard, the receiver, Argilla and the schedules together."""

import signal
from contextlib import ExitStack, suppress

from flywheel.core.errors import FlywheelError, UnavailableError
from flywheel.core.locks import locked
from flywheel.core.progress import say
from flywheel.review.reviewer import Reviewer
from flywheel.server.supervisor import Part, Supervisor
from flywheel.workspace import Workspace

_DASHBOARD = Part("dashboard", ["-m", "flywheel", "dashboard"], "Dashboard: ", health_path="/healthz")
_RECEIVER = Part("receiver", ["-m", "flywheel", "receive"], "Receiving OTLP on ", health_path="/healthz")
_REVIEWER = Part("reviewer", ["-m", "flywheel.server.reviewer_part"], "Review: ")
_SCHEDULER = Part("scheduler", ["-m", "flywheel.flows"], "Flows: ", log_only=True)


def serve(workspace: Workspace) -> None:
    """Run until SIGINT or SIGTERM, then stop every part."""
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        for stop in (signal.SIGINT, signal.SIGTERM):  # a script's background job starts out ignoring SIGINT
            stack.callback(signal.signal, stop, signal.signal(stop, signal.default_int_handler))
        try:
            stack.enter_context(locked(workspace.home / "locks" / "serve", wait=False))
        except BlockingIOError:
            raise FlywheelError(f"{workspace.home} is already being served. Stop that process first.") from None
        supervisor = stack.enter_context(Supervisor(workspace))
        supervisor.start(_DASHBOARD, _RECEIVER)
        say("Both are ready. Starting Argilla and Prefect.")
        supervisor.start(_REVIEWER, _SCHEDULER)
        say("Serving. Ctrl-C stops everything.")
        stack.callback(say, "Stopping.")
        while True:
            supervisor.poll()


def describe_login(reviewer: Reviewer) -> str:
    try:
        login = reviewer.login()
    except UnavailableError as error:  # no reason to stop receiving
        return f"Review: {error}"
    return f"Review: {login.url}  user {login.user}" + (f"  password {login.password}" if login.password else "")
