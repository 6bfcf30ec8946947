"""Which workers may have our batches: those with a safe link, our versions and our models."""

import hashlib
import secrets
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from flywheel.core.errors import UnavailableError
from flywheel.distributed import worker
from flywheel.settings.dask import DaskSettings

NOTHING_LOST = "Nothing was lost, and the next run picks up this work."
SAME_INSTALL = "Install the same Flywheel, with its server extra, on the scheduler and every worker, and restart them."

_INSTALL_SECONDS = 600


class Session:
    """The secret that opens our batches goes only to admitted workers, and never in the same message as a batch."""

    def __init__(self, client: Any, settings: DaskSettings, model: Path | None) -> None:
        self.id, self.secret = secrets.token_hex(8), secrets.token_bytes(32)
        self._client, self._settings = client, settings
        self._models = {_digest(model): model} if model else {}

    def add_model(self, model: Path) -> str:
        """See that every worker has it, and give the digest by which they know it."""
        if (digest := _digest(model)) not in self._models:
            self._models[digest] = model
            self.admit_workers()
        return digest

    def workers(self) -> list[str]:
        """The addresses of those that take work. If there are none, it waits a while for one."""
        deadline = time.monotonic() + self._settings.wait_seconds
        while True:
            scheduler = self._client.sync(
                self._client.scheduler.identity, n_workers=-1, callback_timeout=self._settings.wait_seconds
            )
            check_links(self._settings, [scheduler["address"], *scheduler["workers"]])
            if running := [address for address, item in scheduler["workers"].items() if item["status"] == "running"]:
                return running
            if time.monotonic() > deadline:
                raise UnavailableError(
                    f"The Dask cluster at {self._settings.address} has no worker that takes work. "
                    f"Start one with `dask worker`, or remove dask.address to work on this machine. {NOTHING_LOST}"
                )
            time.sleep(0.2)

    def admit_workers(self) -> list[str]:
        introductions = self._ask(self.workers(), worker.introduce, list(self._models))
        for address, (theirs, listens_at, _) in introductions.items():
            check_links(self._settings, [listens_at])
            differences = [
                f"{name} is {theirs.get(name)} there and {ours} here"
                for name, ours in worker.versions().items()
                if theirs.get(name) != ours
            ]
            if differences:
                raise UnavailableError(
                    f"The Dask worker {address} could give other results: {', '.join(differences)}. "
                    f"{SAME_INSTALL} {NOTHING_LOST}"
                )
        # One at a time, or the scheduler would hold a copy for each.
        ready = [
            address
            for address, (*_, lacking) in introductions.items()
            if all(self._install(address, digest) for digest in lacking)
        ]
        return list(self._ask(ready, worker.admit, self.id, self.secret))

    def _install(self, address: str, digest: str) -> bool:
        files = _files(self._models[digest])
        return bool(self._ask([address], worker.install, digest, files, seconds=_INSTALL_SECONDS))

    def _ask(self, workers: list[str], function: Callable[..., Any], *arguments: Any, seconds: float = 0) -> Any:
        """Each worker's answer by its address, without those that have just died."""
        timeout = self._settings.wait_seconds + seconds + 60  # the scheduler keeps calling a dead one for 30 seconds
        answers = self._client.run(function, *arguments, workers=workers, on_error="return", callback_timeout=timeout)
        for address, answer in answers.items():
            if isinstance(answer, UnavailableError):
                raise answer
            if isinstance(answer, Exception) and not isinstance(answer, OSError):
                raise UnavailableError(
                    f"The Dask worker {address} cannot run Flywheel: see its log. {SAME_INSTALL} {NOTHING_LOST}"
                )
        return {address: answer for address, answer in answers.items() if not isinstance(answer, OSError)}


def check_links(settings: DaskSettings, addresses: list[str]) -> None:
    """Without TLS, Dask runs the code of anyone who connects, such as another user of this machine."""
    for address in addresses:
        if not settings.allows(address):
            raise UnavailableError(
                f"The Dask cluster listens at {address}, unencrypted and with no login. Start the scheduler and the "
                f"workers with TLS, or set dask.allow_unencrypted = true. {NOTHING_LOST}"
            )


def _files(model: Path) -> dict[str, bytes]:
    return {path.name: path.read_bytes() for path in sorted(model.iterdir())}


@cache
def _digest(model: Path) -> str:
    return hashlib.sha256(b"".join(hashlib.sha256(data).digest() for data in _files(model).values())).hexdigest()[:32]
