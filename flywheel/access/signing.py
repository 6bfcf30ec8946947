"""How the SDK proves to a receiver on the same machine that it runs as the workspace's owner, with nothing to set up.

The receiver leaves a secret that only its owner can read, and the SDK signs requests with it. The secret itself is
never sent, because another user could take the port while the receiver is down.
"""

import hmac
import os
from pathlib import Path

SIGNATURE_HEADER = "Flywheel-Signature"


def config_folder() -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "flywheel")


def secret_path(port: int) -> Path:
    """Where the receiver on this loopback port leaves its secret, as raw bytes."""
    return config_folder() / "receivers" / f"{port}.secret"


def signature(secret: bytes, body: bytes) -> str:
    """HMAC-SHA256 of a request's body before compression."""
    return hmac.digest(secret, body, "sha256").hex()
