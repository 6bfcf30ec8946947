"""The name model: exported once into the cache, loaded once in a process, and run in batches."""

import hashlib
import json
import os
import shutil
import subprocess
import sys
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from tokenizers import Tokenizer

from flywheel.errors import UnavailableError, describe_safely
from flywheel.locks import locked
from flywheel.progress import progress, say
from flywheel.workspace import cache_folder

NETWORK_FILE, TOKENIZER_FILE, DESCRIPTION_FILE = "model.onnx", "tokenizer.json", "description.json"
_FORMAT_VERSION = 1
_TOKENS_PER_BATCH = 384
_MOST_TOKENS = 500
_NOTHING_LOST = "Nothing was stored, and spooled traces wait in the spool."

TokenScore = tuple[int, int, float]  # start, end, and the probability that it is part of a person's name


class Network:
    def __init__(self, path: Path, person_labels: list[int]) -> None:
        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # whole batches go to threads instead, which wastes no time in waiting
        options.log_severity_level = 4
        self._session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
        self._person_labels = person_labels

    def score(self, rows: Sequence[list[int]], threads: int) -> list[list[float]]:
        """P(person) for each token. A batch has rows of one length, so that no padding can change a result."""
        by_length = defaultdict(list)
        for number, row in enumerate(rows):
            by_length[len(row)].append(number)
        batches = []
        for length, numbers in by_length.items():
            size = max(1, _TOKENS_PER_BATCH // length)
            batches += [numbers[start : start + size] for start in range(0, len(numbers), size)]
        scores: dict[int, list[float]] = {}
        with ThreadPoolExecutor(threads or os.cpu_count()) as pool:
            results = pool.map(lambda batch: self._run([rows[number] for number in batch]), batches)
            shown = progress("Finding names", "batches", results, len(batches))
            for batch, result in zip(batches, shown, strict=True):
                scores.update(zip(batch, result, strict=True))
        return [scores[number] for number in range(len(rows))]

    def _run(self, rows: list[list[int]]) -> Any:
        logits = self._session.run(["logits"], {"ids": np.array(rows, dtype=np.int64)})[0]
        if not np.isfinite(logits).all():
            raise FloatingPointError
        odds = np.exp(logits - logits.max(axis=-1, keepdims=True))
        return (odds[..., self._person_labels].sum(axis=-1) / odds.sum(axis=-1)).tolist()


class NameModel:
    def __init__(self, folder: Path) -> None:
        description = json.loads((folder / DESCRIPTION_FILE).read_text())
        self.words = frozenset(description["words"])
        self.names = frozenset(description["names"])
        self.proper_nouns = frozenset(description["proper_nouns"])
        self._tokenizer = Tokenizer.from_file(str(folder / TOKENIZER_FILE))
        self._tokenizer.enable_truncation(_MOST_TOKENS, stride=16)
        self._network = Network(folder / NETWORK_FILE, description["person_labels"])

    def score(self, sentences: Sequence[str], threads: int) -> list[list[TokenScore]]:
        try:
            encoded = [self._tokenizer.encode(sentence.encode(errors="replace").decode()) for sentence in sentences]
            parts = [(number, part) for number, whole in enumerate(encoded) for part in (whole, *whole.overflowing)]
            scores = self._network.score([part.ids for _, part in parts], threads)
        except Exception as error:
            raise UnavailableError(f"The name model failed: {describe_safely(error)}. {_NOTHING_LOST}") from None
        results: list[list[TokenScore]] = [[] for _ in sentences]
        for (number, part), row in zip(parts, scores, strict=True):
            results[number] += [(*place, p) for place, p in zip(part.offsets, row, strict=True) if place[1] > place[0]]
        return results


def load_name_model(source: str) -> NameModel:
    return _load(converted_name_model(source))


def converted_name_model(source: str) -> Path:
    """The converted files of the model with this Hugging Face id, or in the folder with this absolute path."""
    if Path(source).is_absolute() and Path(source, DESCRIPTION_FILE).exists():  # as a Dask worker is sent them
        return Path(source)
    files = sorted(Path(source).glob("*.*")) if Path(source).is_absolute() else []
    identity = repr([source, *((file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in files)])
    name = f"{Path(source).name}-{hashlib.sha256(identity.encode()).hexdigest()[:12]}-v{_FORMAT_VERSION}"
    folder = cache_folder("name-models") / name
    if not folder.exists():
        with locked(folder.with_name(f"{folder.name}.lock")):
            if not folder.exists():
                _export(source, folder)
    return folder


@cache
def _load(folder: Path) -> NameModel:
    try:
        return NameModel(folder)
    except Exception:
        raise UnavailableError(
            f"The name model in {folder} is damaged. Delete that folder, and it will be made again. {_NOTHING_LOST}"
        ) from None


def _export(source: str, folder: Path) -> None:
    say(f"Preparing the name model {source}. This happens once.")
    part = folder.with_name(f"{folder.name}.part")
    shutil.rmtree(part, ignore_errors=True)
    part.mkdir()
    command = [sys.executable, "-P", "-m", "flywheel.privacy.model_export", source, str(part)]
    done = subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    if done.returncode:
        shutil.rmtree(part)
        cause = done.stderr.strip().rpartition("\n")[2][:300] or f"exit code {done.returncode}"
        raise UnavailableError(
            f"The name model {source} cannot be loaded ({cause}). Check the network, or set privacy.name_model to "
            f"a token-classification model on the hub or in a folder. {_NOTHING_LOST}"
        )
    part.rename(folder)
