"""The [dask] section of flywheel.toml."""

import re
from pathlib import Path
from typing import Self

from pydantic import Field, model_validator

from flywheel.access.origins import loopback_host
from flywheel.core.section import Section


class DaskSettings(Section):
    """A Dask cluster for scrubbing, embedding and replay. Its machines see raw traces and the workspace's key."""

    address: str = Field(default="", examples=["tls://dask.internal:8786"])
    """The scheduler that gets this work. `flywheel dask` runs one on this machine, at tls://127.0.0.1:PORT."""
    tls_ca_file: Path | None = Field(default=None, examples=["/etc/flywheel/dask.crt"])
    """The certificate that signed the cluster's. A relative path starts at the workspace."""
    tls_cert: Path | None = Field(default=None, examples=["/etc/flywheel/dask.crt"])
    """This machine's certificate. Dask's own configuration fills in any of these three files that is not set."""
    tls_key: Path | None = Field(default=None, examples=["/etc/flywheel/dask.key"])
    """That certificate's private key."""
    allow_unencrypted: bool = False
    """Allow tcp://. Whoever can connect, even on loopback, can then read the traces and the key, and run code here."""
    wait_seconds: float = Field(default=30, gt=0)
    """How long to wait for the scheduler, or for a worker when there is none, before the work is left for later."""

    @model_validator(mode="after")
    def _is_usable(self) -> Self:
        if self.address and not re.fullmatch(
            r"(tcp|tls)://([\w.-]+|\[[\da-fA-F]*:[\da-fA-F:]+\]):\d{1,5}", self.address
        ):
            raise ValueError("write the address as tls://HOST:PORT")
        if self.address and not self.allows(self.address):
            raise ValueError(
                "tcp:// is unencrypted and has no login, so whoever can connect could read raw traces and the key. "
                "Write tls://, and start a cluster on this machine with `flywheel dask`. "
                "Or set allow_unencrypted = true"
            )
        return self

    def allows(self, address: str) -> bool:
        """Whether raw traces may travel to this scheduler or worker."""
        return self.allow_unencrypted or address.startswith(("tls://", "inproc://"))


def is_loopback(url: str) -> bool:
    return loopback_host(url) is not None
