"""Converting a model to ONNX on its first use, and keeping the result in the cache."""

import subprocess
import sys
import tempfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Literal

from flywheel.core.errors import UnavailableError
from flywheel.core.files import cache_folder
from flywheel.core.locks import locked
from flywheel.core.progress import say
from flywheel.models.sources import NAME_HEAD_FILE, ModelSource

Task = Literal["name", "multilingual", "embedding"]

# Raise this when export.py changes what it writes, so that cached models are converted again.
FORMAT_VERSION = 2

_ADVICE: dict[Task, str] = {
    "name": "privacy.name_model to a token-classification model",
    "multilingual": "privacy.multilingual_model to multilingual BERT or a token-classification model",
    "embedding": "labelling.embedding_model to a sentence-transformers model",
}

_supplier: ContextVar[Callable[[Task, ModelSource], Path] | None] = ContextVar("supplier", default=None)


@contextmanager
def models_from(supplier: Callable[[Task, ModelSource], Path]) -> Iterator[None]:
    """For a Dask worker, which is sent converted models and downloads none."""
    token = _supplier.set(supplier)
    try:
        yield
    finally:
        _supplier.reset(token)


def converted_model(task: Task, source: ModelSource) -> Path:
    """The folder of the converted model. A process of its own converts it, so that this one never imports PyTorch."""
    if supplier := _supplier.get():
        return supplier(task, source)
    head = f"-{zlib.crc32(NAME_HEAD_FILE.read_bytes()):x}" if task == "multilingual" else ""
    folder = cache_folder(f"{task}-models") / f"{source.key}{head}-v{FORMAT_VERSION}"
    if not folder.exists():
        with locked(folder.with_name(f"{folder.name}.lock")):
            if not folder.exists():
                _convert(task, source, folder)
    return folder


def _convert(task: Task, source: ModelSource, folder: Path) -> None:
    say(f"Preparing the {task} model {source.name}. This happens once.")
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        ready = Path(scratch, "ready")
        ready.mkdir()
        arguments = task, source.name, "" if source.is_folder else source.revision, str(ready)
        command = [sys.executable, "-P", "-m", "flywheel.models.export", *arguments]
        done = subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL)
        if done.returncode:
            cause = done.stderr.strip().rpartition("\n")[2][:300] or f"exit code {done.returncode}"
            raise UnavailableError(
                f"The {task} model {source.name} cannot be loaded ({cause}). Check the network, or set "
                f"{_ADVICE[task]} on the hub or in a folder. Nothing was lost."
            )
        ready.rename(folder)
