"""Batches and results travel encrypted, since Dask logs what it cannot read and spills results to disk."""

import os
import pickle
from typing import Any

import zstandard
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

_NONCE_BYTES = 12


def encrypt(secret: bytes, value: Any) -> bytes:
    nonce = os.urandom(_NONCE_BYTES)
    return nonce + AESGCM(secret).encrypt(nonce, zstandard.compress(pickle.dumps(value), 1), None)


def decrypt(secret: bytes, encrypted: bytes) -> Any:
    return pickle.loads(
        zstandard.decompress(AESGCM(secret).decrypt(encrypted[:_NONCE_BYTES], encrypted[_NONCE_BYTES:], None))
    )
