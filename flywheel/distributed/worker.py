"""What runs on a Dask worker. It has Flywheel installed, and neither the workspace nor a Prefect server."""

import hashlib
import platform
import tempfile
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from flywheel.core.errors import FlywheelError, UnavailableError, describe_safely
from flywheel.core.files import cache_folder, write_atomically
from flywheel.core.locks import locked
from flywheel.core.telemetry import turn_off_telemetry
from flywheel.distributed.encryption import decrypt, encrypt
from flywheel.models.conversion import Task, models_from
from flywheel.models.sources import ModelSource

# What a result depends on, besides the model and the settings, which are sent.
_LIBRARIES = "trace-flywheel onnxruntime phonenumbers presidio-analyzer regex tokenizers".split()
_SOURCES = (
    "access/*.py core/*.py distributed/*.py models/*.py privacy/*.py intake/scrubbing.py labelling/embeddings.py "
    "records.py"
).split()
_MOST_SESSIONS = 256

_secrets: dict[str, bytes] = {}  # by session, oldest first


@cache
def versions() -> dict[str, str]:
    """The code has a hash of its own, since two checkouts can have one version number."""
    files = [path for pattern in _SOURCES for path in sorted(Path(__file__).parent.parent.glob(pattern))]
    code = hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()[:12]
    python = ".".join(platform.python_version_tuple()[:2])
    return {"Python": python, **{name: version(name) for name in _LIBRARIES}, "Flywheel's code": code}


def received_model(digest: str) -> Path:
    return cache_folder("received-models") / digest


@dataclass(frozen=True, slots=True)
class Wanted:
    """A further model that a batch turned out to need, as text in another language does."""

    task: Task
    source: ModelSource


class _NotSentError(Exception):
    """Holds what is Wanted."""


def with_models(work: Callable[[Path, Any], Any], model: str, further: Mapping[Wanted, str], items: Any) -> Any:
    """The work's result, or else what is Wanted for it. Models are given by their digests."""

    def supply(task: Task, source: ModelSource) -> Path:
        if (wanted := Wanted(task, source)) not in further:
            raise _NotSentError(wanted)
        return received_model(further[wanted])

    try:
        with models_from(supply):
            return work(received_model(model), items)
    except _NotSentError as error:
        return error.args[0]


def introduce(models: Collection[str], dask_worker: Any) -> tuple[dict[str, str], str, list[str]]:
    """This worker's versions, where it listens, and the models that it lacks. Dask supplies `dask_worker`."""
    return versions(), dask_worker.listen_address, [model for model in models if not received_model(model).exists()]


def install(model: str, files: dict[str, bytes]) -> None:
    folder = received_model(model)
    try:
        with locked(folder.with_suffix(".lock")), tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            if not folder.exists():
                for name, data in files.items():
                    write_atomically(Path(scratch, "ready", name), data)
                Path(scratch, "ready").rename(folder)
    except OSError as error:
        raise UnavailableError(
            f"The Dask worker {platform.node()} cannot keep a model in {folder.parent}: {error.strerror}. "
            "Set its FLYWHEEL_CACHE to a folder that it can write."
        ) from None


def admit(session: str, secret: bytes) -> None:
    turn_off_telemetry()
    _secrets[session] = secret
    if len(_secrets) > _MOST_SESSIONS:  # one that is still in use is admitted again
        del _secrets[next(iter(_secrets))]


def perform(session: str, encrypted: bytes) -> bytes | None:
    """An encrypted result or error, or None from a worker that is not admitted yet. Dask would log what this raised."""
    if (secret := _secrets.get(session)) is None:
        return None
    try:
        return encrypt(secret, decrypt(secret, encrypted)())
    except (UnavailableError, OSError, ImportError) as error:
        return encrypt(secret, UnavailableError(f"On the Dask worker {platform.node()}: {describe_safely(error)}"))
    except Exception as error:
        return encrypt(secret, FlywheelError(f"On the Dask worker {platform.node()}: {describe_safely(error)}"))
