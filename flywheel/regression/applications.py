"""The user's own application as a candidate: a command that is started for each attempt, or a running server."""

import os
import secrets
import shutil
import signal
import subprocess
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, cast

import httpx

import flywheel
from flywheel.core.child_processes import start_child, wait_for_exit
from flywheel.core.errors import FlywheelError
from flywheel.core.escaping import printable
from flywheel.core.locks import locked
from flywheel.core.messages import Call, ToolResult
from flywheel.models.llm import Model, ProviderError, Reply, Request
from flywheel.regression.candidate_inputs import ALL_VARIABLES, file_digest, is_library, variable_digests
from flywheel.regression.cases import STEP, Case
from flywheel.regression.fingerprints import files_matching, listing_digest
from flywheel.regression.journal import Journal
from flywheel.regression.kinds import World
from flywheel.regression.replay_server import serving
from flywheel.regression.replay_session import Session, is_among
from flywheel.regression.runs import Fingerprint
from flywheel.sdk.replay import PORT_VARIABLE, TOKEN_VARIABLE
from flywheel.settings.regression import Candidate

_OUTPUT_BYTES = 4000


@contextmanager
def replaying(candidate: Candidate, cases: Sequence[Case], journal: Journal, home: Path) -> Iterator[Model]:
    """The application as a `Model`. What it loads goes into the run's fingerprint."""
    run = journal.run
    fingerprint, is_resumed = cast(Fingerprint, run.header.fingerprint), bool(run.attempts)
    fingerprint.project = os.path.relpath(Path.cwd(), home)
    application = Application(candidate, cases, fingerprint)
    # If we are killed, the journal will not say what the application loaded, and so must not be resumed.
    journal.save(run.header.model_copy(update={"fingerprint": None}))
    try:
        yield application
    finally:
        if candidate.provider == "command":  # it has our environment
            fingerprint.variables |= variable_digests([ALL_VARIABLES], map(Path, fingerprint.files))
        journal.save()
    problem = None
    if not fingerprint.files:
        problem = "No file of the application is known, so a change could not be noticed. Set the candidate's sources."
    elif not is_resumed and (unused := candidate.prompts.keys() - application.prompts):
        name = printable(min(unused))
        problem = f'The application never asked for the prompt {name}. Call flywheel.prompt("{name}", ...) in a turn.'
    if problem:
        journal.delete()
        raise FlywheelError(problem)


class Application:
    def __init__(self, candidate: Candidate, cases: Sequence[Case], fingerprint: Fingerprint) -> None:
        if candidate.system_prompt is not None or candidate.tool_descriptions or candidate.mode != "native":
            raise FlywheelError(
                "An application has its own prompts and tools. Remove system_prompt, tool_descriptions and mode from "
                "the candidate, and use prompts."
            )
        if candidate.command and not shutil.which(candidate.command[0]):
            raise FlywheelError(f"{candidate.command[0]} is not a program here. Check the candidate's command.")
        port, self._token = os.environ.get(PORT_VARIABLE, ""), os.environ.get(TOKEN_VARIABLE, "")
        if candidate.provider == "http" and not (port.isdecimal() and 0 < int(port) < 2**16 and self._token):
            raise FlywheelError(f"Set {PORT_VARIABLE} and {TOKEN_VARIABLE}, for both the application and this command.")
        self._port = int(port) if candidate.provider == "http" else 0
        self._candidate, self._fingerprint = candidate, fingerprint
        # Of all cases, since an application may go on from any of them to any of its tools.
        writes = {candidate.renamed_tools.get(name, name) for case in cases for name in case.writes}
        self._writes = {name for name in writes if not is_among(name, candidate.internal_tools)}
        self._own, self._lock = threading.local(), threading.Lock()
        self._request: threading.Thread | None = None
        self.prompts: set[str] = set()
        for pattern in candidate.sources:
            if not (files := files_matching(Path.cwd(), pattern)):
                raise FlywheelError(f"No file in {Path.cwd()} matches {pattern}. Check the candidate's sources.")
            fingerprint.listings[pattern] = listing_digest(Path.cwd(), pattern)
            self._note_files(dict.fromkeys(map(str, files), 0))
        self._note_files(dict.fromkeys(candidate.command[1:] + [w for w in candidate.command[:1] if "/" in w], 0))

    @contextmanager
    def attempt(self, case: Case) -> Iterator[Callable[[World], World]]:
        """This thread's requests go to one conversation. It gives what lets the application hear a world's answers."""
        name = f"replay-{secrets.token_hex(8)}"
        session = Session(self._candidate, name, self._writes, is_step=case.kind == STEP)
        try:
            with ExitStack() as stack, closing(session):
                self._own.state, self._own.check_alive = (session, stack), None
                yield lambda world: cast(World, _Overheard(world, session.results))
        finally:
            self.prompts |= session.prompts
            self._note_files(session.files)

    def complete(self, request: Request) -> Reply:
        session, stack = cast(tuple[Session, ExitStack], self._own.state)
        if self._own.check_alive is None:
            session.offer(request)
            start = self._starting_command if self._candidate.provider == "command" else self._calling_server
            self._own.check_alive = stack.enter_context(start(session))
        reply = session.reply_to(request, self._own.check_alive)
        self._note_files(session.files)
        return reply

    def close(self) -> None:
        """Each attempt ends what it started."""

    @contextmanager
    def _starting_command(self, session: Session) -> Iterator[Callable[[], None]]:
        token = secrets.token_hex(16)
        with serving(0, token, session.route) as port, tempfile.TemporaryDirectory() as folder:
            lock = Path(folder, "lock")
            with tempfile.TemporaryFile() as output, locked(lock, shared=True):
                options = {"env": _environment(port, token), "stdout": output, "stderr": subprocess.STDOUT}
                child = start_child(self._candidate.command, lock, **options)

                def check_alive() -> None:
                    if child.poll() is not None:
                        output.seek(max(output.seek(0, os.SEEK_END) - _OUTPUT_BYTES, 0))
                        when = "in the middle of a turn" if session.has_started else "before it asked for a turn"
                        raise ProviderError(f"the application ended {when}", raw=output.read().decode(errors="replace"))

                try:
                    yield check_alive
                finally:
                    with suppress(ProcessLookupError, PermissionError):  # at once: it may be paying a model
                        os.killpg(child.pid, signal.SIGKILL)
                    wait_for_exit(child)

    @contextmanager
    def _calling_server(self, session: Session) -> Iterator[Callable[[], None]]:
        """The request holds no case. An application that is not under replay therefore has nothing to act on."""
        if self._request and self._request.is_alive():  # its calls would count for this case
            raise ProviderError("it is still busy with a case that timed out, so restart it", is_fatal=True)
        key = os.environ.get(self._candidate.api_key_env or "")
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        post = partial(httpx.post, str(self._candidate.base_url), json={}, headers=headers, trust_env=False)
        outcomes: list[str] = []

        def call() -> None:
            try:
                outcomes.append(f"the application answered {post(timeout=None).status_code}")
            except httpx.HTTPError as error:
                outcomes.append(f"the request ended with {type(error).__name__}")

        def check_alive() -> None:
            if outcomes and session.has_started:
                raise ProviderError(f"{outcomes[0]} in the middle of a turn")
            if outcomes:
                advice = f"Start it with this command's {PORT_VARIABLE} and {TOKEN_VARIABLE}"
                raise ProviderError(f"{outcomes[0]}, and no turn was asked for. {advice}", is_fatal=True)

        with serving(self._port, self._token, session.route):
            self._request = threading.Thread(target=call, daemon=True)
            self._request.start()
            try:
                yield check_alive
            finally:
                self._request.join(self._candidate.timeout_seconds)

    def _note_files(self, files: dict[str, float]) -> None:
        """Each comes with the time that its reader started, or 0."""
        ours = str(Path(flywheel.__file__).parent) + os.sep
        with self._lock:
            for name, started_at in files.items():
                path = Path(name).absolute()
                key = str(path).removeprefix(f"{Path.cwd()}{os.sep}")
                if key in self._fingerprint.files or is_library(str(path)) or str(path).startswith(ours):
                    continue
                if path.suffix == ".pyc" or not os.path.isfile(path):  # noqa: PTH113 (an argument may be too long)
                    continue
                if self._candidate.provider == "http" and 0 < started_at < path.stat().st_mtime:
                    raise FlywheelError(f"{path} has changed since the application started. Restart the application.")
                self._fingerprint.files[key] = file_digest(path)


class _Overheard:
    """A world whose answers are noted whole, since a tool's message does not say whether the tool failed."""

    def __init__(self, world: World, results: list[ToolResult]) -> None:
        self._world, self._results = world, results

    def answer(self, call: Call) -> ToolResult:
        self._results.append(self._world.answer(call))
        return self._results[-1]

    def __getattr__(self, name: str) -> Any:
        return getattr(self._world, name)


def _environment(port: int, token: str) -> dict[str, str]:
    """Exporters that read OpenTelemetry's variables send here, and not to the receiver."""
    url = f"http://127.0.0.1:{port}"
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("OTEL_EXPORTER_OTLP_")}
    return inherited | {
        PORT_VARIABLE: str(port),
        TOKEN_VARIABLE: token,
        "OTEL_EXPORTER_OTLP_ENDPOINT": url,
        "OTEL_EXPORTER_OTLP_HEADERS": f"Authorization=Bearer%20{token}",
        "OTEL_EXPORTER_OTLP_PROTOCOL": "http/protobuf",
        "OTEL_TRACES_SAMPLER": "always_on",
    }
