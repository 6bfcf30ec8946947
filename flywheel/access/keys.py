"""The workspace's secret key, which lives outside the workspace, and the keys derived from it."""

import hashlib
import hmac
import os
import secrets
from dataclasses import dataclass, field
from pathlib import Path

from flywheel.access.signing import config_folder
from flywheel.core.errors import FlywheelError
from flywheel.core.files import write_atomically
from flywheel.core.locks import locked


@dataclass(frozen=True)
class Key:
    secret: bytes = field(repr=False)

    def derive(self, purpose: str) -> bytes:
        """32 bytes for one purpose, which say nothing of those for another."""
        return hmac.digest(self.secret, purpose.encode(), "sha256")

    def pseudonym(self, kind: str, value: str) -> str:
        """A stable id for a raw id, of a kind such as "step", "conversation" or "user"."""
        return hmac.digest(self.secret, f"{kind}\0{value}".encode(errors="surrogatepass"), "sha256")[:12].hex()

    @property
    def fingerprint(self) -> str:
        return hashlib.sha256(self.secret).hexdigest()[:16]


def key_path(fingerprint: str) -> Path:
    if chosen := os.environ.get("FLYWHEEL_KEY_FILE"):
        return Path(chosen).expanduser()
    return config_folder() / "keys" / f"{fingerprint}.key"


def load_key(home: Path) -> Key:
    """The workspace's key, made on first use. The workspace holds only its fingerprint."""
    marker = home / "key.fingerprint"
    with locked(home / "locks" / "key"):
        if not marker.exists():
            fresh = Key(secrets.token_hex(32).encode())
            path = key_path(fresh.fingerprint)
            if not path.exists():
                write_atomically(path, fresh.secret + b"\n", replace=False)
            write_atomically(marker, read_key(path).fingerprint.encode())
    fingerprint = marker.read_text().strip()
    path = key_path(fingerprint)
    if not path.exists() or (key := read_key(path)).fingerprint != fingerprint:
        raise FlywheelError(
            f"{path} is missing or is not the key of the workspace {home} (fingerprint {fingerprint}). "
            "Restore the key there, or set FLYWHEEL_KEY_FILE to where it is."
        )
    return key


def fingerprint_of(home: Path) -> str | None:
    marker = home / "key.fingerprint"
    return marker.read_text().strip() if marker.exists() else None


def read_key(path: Path) -> Key:
    secret = path.read_bytes().strip()
    if len(secret) < 32:
        raise FlywheelError(f"{path}: a key needs at least 32 characters. Make one with `openssl rand -hex 32`.")
    return Key(secret)
