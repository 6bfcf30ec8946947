"""The similarity of two texts, from an embedding model that is published as ONNX and so needs no PyTorch."""

from functools import cache, lru_cache
from pathlib import Path

import numpy as np

from flywheel.core.errors import UnavailableError
from flywheel.core.telemetry import turn_off_telemetry
from flywheel.models.encoder import TOKENIZER_FILE, Encoder
from flywheel.models.sources import ModelSource

_NETWORK_FILE = "onnx/model.onnx"
_MAX_TOKENS = 256


@lru_cache(maxsize=10_000)
def cosine_similarity(source: ModelSource, first: str, second: str) -> float:
    """Of the texts' mean-pooled token embeddings. The model is loaded on first use."""
    encoder = _load(source)
    rows = [encoder.tokenize(text).ids for text in (first, second)]
    one, other = (tokens.mean(axis=0) for tokens in encoder.run(rows, "Comparing texts"))
    return float(one @ other / (np.linalg.norm(one) * np.linalg.norm(other)))


@cache
def _load(source: ModelSource) -> Encoder:
    turn_off_telemetry()
    from huggingface_hub import hf_hub_download

    try:
        folder = Path(source.name)
        if not source.is_folder:
            hf_hub_download(source.name, _NETWORK_FILE, revision=source.revision)
            folder = Path(hf_hub_download(source.name, TOKENIZER_FILE, revision=source.revision)).parent
        return Encoder(folder, _MAX_TOKENS, network=_NETWORK_FILE)
    except Exception as error:  # the hub's client raises its own errors, httpx's, OSError and ValueError
        raise UnavailableError(
            f"The model {source.name}, which compares free text, cannot be loaded ({type(error).__name__}). Check the "
            f"network, or set regression.similarity_model to a folder with {_NETWORK_FILE} and {TOKENIZER_FILE}. "
            "Nothing was lost."
        ) from None
