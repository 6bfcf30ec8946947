"""Running functions on a Dask cluster. Results come back to this process, which stays the store's one writer."""

import secrets
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from pathlib import Path
from typing import Any

from distributed import KilledWorker

from flywheel.core.errors import FlywheelError, UnavailableError
from flywheel.core.progress import say
from flywheel.distributed import worker
from flywheel.distributed.admission import NOTHING_LOST, SAME_INSTALL, Session
from flywheel.distributed.client import open_client
from flywheel.distributed.encryption import decrypt, encrypt
from flywheel.models.conversion import converted_model
from flywheel.models.sources import model_source
from flywheel.workers import Item, Result, Work
from flywheel.workspace import Workspace

_BATCHES_PER_WORKER = 4  # so that a slow or dead worker holds up little
_CHECK_SECONDS = 2
_MOST_ADMISSIONS = 10

_say_once = cache(say)


def map_on_cluster(workspace: Workspace, work: Work[Item, Result], model: Path, items: Sequence[Item]) -> list[Result]:
    """What `work(model, items)` would give here. Each worker gets a copy of the model's folder, and some of the items.

    A batch that needs a further model is run again once the workers have that too.
    Raises UnavailableError if the cluster is at fault, and FlywheelError if an item is.
    """
    if not items:
        return []
    with Cluster(workspace, model) as cluster:
        further: dict[worker.Wanted, str] = {}
        on_worker = partial(worker.with_models, work, cluster.send_model(model), further)
        size = -(-len(items) // (_BATCHES_PER_WORKER * cluster.size))
        waiting = list(range(0, len(items), size))
        batches: dict[int, Any] = {}
        while waiting:
            batches |= dict(
                zip(waiting, _run(cluster, on_worker, [items[at : at + size] for at in waiting]), strict=True)
            )
            waiting = [at for at in waiting if isinstance(batches[at], worker.Wanted)]
            for wanted in {batches[at] for at in waiting}:
                further[wanted] = cluster.send_model(_converted_here(wanted))
    return [result for batch in batches.values() for result in batch]


def _run(cluster: "Cluster", on_worker: Callable[[Any], Any], batches: Sequence[Any]) -> list[Any]:
    try:
        return cluster.run([partial(on_worker, batch) for batch in batches])
    except WorkersDiedError:
        try:
            cluster.run([partial(on_worker, [])])
        except WorkersDiedError as error:  # of the model alone, so no item is to blame
            raise UnavailableError(f"{error} {NOTHING_LOST}") from None
        raise


def _converted_here(wanted: worker.Wanted) -> Path:
    """A folder is this machine's, so the worker could not tell its revision."""
    source = wanted.source
    return converted_model(wanted.task, model_source(source.name, Path.cwd()) if source.is_folder else source)


class WorkersDiedError(FlywheelError):
    """Dask gave up on a batch, because each worker that took it died."""


class Cluster(ExitStack):
    """A connection to the cluster in the settings. Threads may share it."""

    def __init__(self, workspace: Workspace, model: Path | None = None) -> None:
        super().__init__()
        self._settings = workspace.settings.dask
        with self._naming_outages(), ExitStack() as connecting:
            self._client = connecting.enter_context(open_client(workspace))
            self.session = Session(self._client, self._settings, model)
            self.size = max(1, len(self.session.admit_workers()))
            self.push(connecting.pop_all())
        _say_once(f"Working on the Dask cluster at {self._settings.address}. Workers: {self.size}.")

    def send_model(self, model: Path) -> str:
        """Its digest. Workers that have it are not sent it again."""
        with self._naming_outages():
            return self.session.add_model(model)

    def run(self, calls: Sequence[Callable[[], Result]]) -> list[Result]:
        """Make each call on some worker. Dask makes it again on another if that one dies."""
        encrypted = [encrypt(self.session.secret, call) for call in calls]
        with self._naming_outages():
            results = [decrypt(self.session.secret, answer) for answer in self._answers(encrypted)]
        for result in results:
            if isinstance(result, FlywheelError):
                raise result
        return results

    def _answers(self, encrypted: list[bytes]) -> list[bytes]:
        answers: dict[int, bytes] = {}
        for _ in range(_MOST_ADMISSIONS):
            futures = {
                number: self._client.submit(
                    worker.perform, self.session.id, call, key=f"flywheel-{secrets.token_hex(16)}"
                )
                for number, call in enumerate(encrypted)
                if number not in answers
            }
            answers |= {number: answer for number, future in futures.items() if (answer := self._wait_for(future))}
            if len(answers) == len(encrypted):
                return [answers[number] for number in range(len(encrypted))]
            self.session.admit_workers()  # one has joined since
        raise UnavailableError(
            f"The Dask scheduler at {self._settings.address} cannot call one of its workers. "
            f"Check that their ports are open to it. {NOTHING_LOST}"
        )

    def _wait_for(self, future: Any) -> Any:
        while True:
            try:
                return future.result(_CHECK_SECONDS)
            except TimeoutError:
                self.session.workers()  # with none left, Dask would wait for ever

    @contextmanager
    def _naming_outages(self) -> Iterator[None]:
        place = f"the Dask cluster at {self._settings.address}"
        try:
            yield
        except FlywheelError:
            raise
        except KilledWorker:
            raise WorkersDiedError(f"Each worker of {place} that took one batch died. Give them more memory.") from None
        except (OSError, CancelledError) as error:
            raise UnavailableError(
                f"There is no answer from {place} ({type(error).__name__}). Check that its scheduler runs and that the "
                f"certificates match, or remove dask.address to work on this machine. {NOTHING_LOST}"
            ) from None
        except Exception as error:
            raise UnavailableError(
                f"A batch failed in {place} ({type(error).__name__}): see its log. {SAME_INSTALL} {NOTHING_LOST}"
            ) from None
