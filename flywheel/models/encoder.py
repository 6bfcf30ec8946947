"""A tokenizer and an ONNX network, run in batches whose results do not depend on each other."""

import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from tokenizers import Encoding, Tokenizer

from flywheel.core.errors import UnavailableError
from flywheel.core.progress import progress
from flywheel.core.telemetry import turn_off_telemetry

NETWORK_FILE, TOKENIZER_FILE = "model.onnx", "tokenizer.json"
_TOKENS_PER_BATCH = 384


class Encoder:
    def __init__(self, folder: Path, max_tokens: int, stride: int = 0, network: str = NETWORK_FILE) -> None:
        turn_off_telemetry()  # ONNX Runtime reports as soon as it is imported
        import onnxruntime

        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # whole batches go to threads instead, which wastes no time in waiting
        options.log_severity_level = 4
        try:
            self._tokenizer = Tokenizer.from_file(str(folder / TOKENIZER_FILE))
            self._session = onnxruntime.InferenceSession(folder / network, options, ["CPUExecutionProvider"])
        except Exception:
            raise damaged(folder) from None
        self._inputs = [tensor.name for tensor in self._session.get_inputs()]
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(max_tokens, stride=stride)

    def tokenize(self, text: str) -> Encoding:
        return self._tokenizer.encode(text.encode(errors="replace").decode())  # it refuses lone surrogates

    def run(self, rows: Sequence[list[int]], activity: str, threads: int = 0) -> list[Any]:
        """The network's output for each row of token ids. A batch has rows of one length, so nothing is padded."""
        batches = list(_batches(rows))
        outputs: dict[int, Any] = {}
        with ThreadPoolExecutor(threads or os.cpu_count()) as pool:
            results = pool.map(lambda batch: self._run_batch([rows[number] for number in batch]), batches)
            for batch, result in zip(batches, progress(activity, "batches", results, len(batches)), strict=True):
                outputs.update(zip(batch, result, strict=True))
        return [outputs[number] for number in range(len(rows))]

    def _run_batch(self, rows: list[list[int]]) -> Any:
        ids = np.array(rows, dtype=np.int64)
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        output = self._session.run(None, {name: inputs[name] for name in self._inputs})[0]
        if not np.isfinite(output).all():
            raise FloatingPointError
        return output


def damaged(folder: Path) -> UnavailableError:
    return UnavailableError(
        f"The model in {folder} is damaged. Delete that folder, and it will be made again. Nothing was lost."
    )


def _batches(rows: Sequence[list[int]]) -> Iterable[list[int]]:
    by_length = defaultdict(list)
    for number, row in enumerate(rows):
        by_length[len(row)].append(number)
    for length, numbers in by_length.items():
        size = max(1, _TOKENS_PER_BATCH // length)
        yield from (numbers[start : start + size] for start in range(0, len(numbers), size))
