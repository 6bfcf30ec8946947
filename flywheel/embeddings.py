"""Sentence embeddings. A sentence-transformers model is converted once to 8-bit ONNX, which then runs without torch."""

import hashlib
import logging
import tempfile
import warnings
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from os import cpu_count
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from flywheel.distributed.cluster import spread
from flywheel.errors import UnavailableError
from flywheel.locks import locked
from flywheel.progress import say
from flywheel.workspace import Workspace, cache_folder

Vectors = NDArray[np.float32]

MAX_TOKENS = 128
_MAX_CHARACTERS = 8 * MAX_TOKENS


class Embedder:
    def __init__(self, folder: Path) -> None:
        import onnxruntime
        from tokenizers import Tokenizer

        self._tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(MAX_TOKENS)
        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(folder / "model.onnx", options, ["CPUExecutionProvider"])
        self.dimensions = len(self._embed_one(""))

    def embed(self, texts: Sequence[str]) -> Vectors:
        """One unit vector a text, from its first 128 tokens."""
        distinct = list(dict.fromkeys(texts))
        with ThreadPoolExecutor(cpu_count()) as pool:
            vectors = dict(zip(distinct, pool.map(self._embed_one, distinct), strict=True))
        return np.array([vectors[text] for text in texts], np.float32).reshape(len(texts), self.dimensions)

    def _embed_one(self, text: str) -> Any:
        # One text a run: 8-bit scales are chosen per run, so in a batch a vector would depend on its neighbours.
        ids = self._tokenizer.encode(text[:_MAX_CHARACTERS].encode(errors="replace").decode()).ids
        vector = self._session.run(None, {"input_ids": np.array([ids], np.int64)})[0][0]
        return vector / np.linalg.norm(vector)


def load_embedder(workspace: Workspace) -> Embedder:
    return embedder_for(workspace.settings.labelling.embedding_model)


@cache
def embedder_for(model: str) -> Embedder:
    return _embedder_in(_converted(model))


def embed_in_bulk(workspace: Workspace, texts: Sequence[str]) -> Vectors:
    """The same vectors as `load_embedder` gives, from the Dask cluster if there is one."""
    if not workspace.settings.dask.address:
        return load_embedder(workspace).embed(texts)
    return np.array(
        spread(workspace, _embed_on_worker, _converted(workspace.settings.labelling.embedding_model), texts)
    )


def _embed_on_worker(model: Path, texts: Sequence[str]) -> list[Vectors]:
    return list(_embedder_in(model).embed(texts))


_embedder_in = cache(Embedder)


def _converted(model: str) -> Path:
    folder = cache_folder("embeddings-1") / hashlib.sha256(model.encode()).hexdigest()[:16]
    if folder.exists():
        return folder
    with locked(folder.with_suffix(".lock")):
        if not folder.exists():
            say(f"Preparing the embedding model {model}. This happens once.")
            with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
                ready = Path(scratch, "ready")
                ready.mkdir()
                _convert(model, Path(scratch, "full.onnx"), ready)
                ready.rename(folder)
    return folder


def _convert(name: str, full_precision: Path, folder: Path) -> None:
    import torch
    from onnxruntime.quantization import quantize_dynamic
    from sentence_transformers import SentenceTransformer

    try:
        model = SentenceTransformer(name, device="cpu", model_kwargs={"attn_implementation": "eager"})
    except (OSError, ValueError) as error:
        raise UnavailableError(
            f"The embedding model {name} cannot be loaded ({type(error).__name__}). Check the network, or set "
            "labelling.embedding_model in flywheel.toml to a folder that holds a sentence-transformers model."
        ) from None

    class Unpadded(torch.nn.Module):  # type: ignore[misc]
        def __init__(self) -> None:
            super().__init__()
            self.model = model

        def forward(self, ids: Any) -> Any:
            return self.model({"input_ids": ids, "attention_mask": torch.ones_like(ids)})["sentence_embedding"]

    example = torch.tensor([model.tokenizer("A sentence to trace the model with.")["input_ids"]])
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            axes = {"input_ids": {1: "tokens"}}
            torch.onnx.export(
                Unpadded().eval(), (example,), full_precision, input_names=list(axes), dynamic_axes=axes, dynamo=False
            )
            # Seven-bit weights cannot overflow on processors without VNNI, so vectors agree across machines.
            quantize_dynamic(full_precision, folder / "model.onnx", per_channel=True, reduce_range=True)
    finally:
        logging.disable(logging.NOTSET)
    model.tokenizer.backend_tokenizer.save(str(folder / "tokenizer.json"))
