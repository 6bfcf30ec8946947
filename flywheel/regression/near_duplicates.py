"""Finding near-duplicate questions by MinHash, in time that grows linearly."""

import re
import zlib
from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from flywheel.core.messages import Message, calls_of, function_of

_HASHES = 32  # for each half of a signature
_MIN_AGREEING = 26  # a Jaccard similarity of about 0.8
# Near-duplicates differ in at most 12 hashes, so they always share one of the 16 bands.
_BANDS = 16
_RECENT_MESSAGES = 4
_MAX_WORDS = 2000
# Signatures are stored, so the hash functions must never change.
_SALTS = np.array([zlib.crc32(b"minhash %d" % number) for number in range(_HASHES)], np.uint64)
_MIXER = np.uint64(0x9E3779B97F4A7C15)
_WORD = re.compile(r"\w+")
_WORD_WITH_DIGIT = re.compile(r"\b[^\W\d]*\d\w*")


def signature(messages: Sequence[Message], *, ignore_numbers: bool = False) -> bytes:
    """One half for the user's last message, and one for the last few messages, since a bare "yes" says little."""
    request = [message for message in messages if message.role == "user"][-1:]
    recent = [message for message in messages if not message.is_instruction]
    return _minhash(request, ignore_numbers) + _minhash(recent[-_RECENT_MESSAGES:] or messages, ignore_numbers)


def _minhash(messages: Sequence[Message], ignore_numbers: bool) -> bytes:
    words = [""]
    for message in messages:
        # Signatures are stored, so they stay made of the JSON as it was recorded.
        calls = [function_of(call) for call in calls_of(message.json)]
        text = f"{message.content or ''} {calls or ''}".casefold()
        words += _WORD.findall(_WORD_WITH_DIGIT.sub("0", text) if ignore_numbers else text)[:_MAX_WORDS]
    pairs = {zlib.crc32(f"{first} {second}".encode()) for first, second in pairwise([*words, ""])}
    mixed = (np.fromiter(pairs, np.uint64)[:, None] ^ _SALTS) * _MIXER
    mixed = (mixed ^ (mixed >> np.uint64(32))) * _MIXER
    return bytes(mixed.min(axis=0).astype("<u2").tobytes())


class NearDuplicates:
    def __init__(self) -> None:
        self._buckets: dict[tuple[int, bytes], set[bytes]] = defaultdict(set)

    def add(self, signature: bytes) -> None:
        for band in _bands(signature):
            self._buckets[band].add(signature)

    def __contains__(self, signature: bytes) -> bool:
        wanted = np.frombuffer(signature, "<u2").reshape(2, _HASHES)
        for band in _bands(signature):
            if bucket := self._buckets.get(band):
                others = np.frombuffer(b"".join(bucket), "<u2").reshape(-1, 2, _HASHES)
                if ((others == wanted).sum(axis=2).min(axis=1) >= _MIN_AGREEING).any():
                    return True
        return False


def _bands(signature: bytes) -> list[tuple[int, bytes]]:
    hashes = np.frombuffer(signature, "<u2")
    return [(band, hashes[band::_BANDS].tobytes()) for band in range(_BANDS)]
