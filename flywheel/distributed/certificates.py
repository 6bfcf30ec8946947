"""The certificate by which this machine and the cluster know each other."""

from datetime import UTC, datetime
from typing import Any

from cryptography import x509
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from flywheel.access.keys import Key
from flywheel.core.errors import UnavailableError
from flywheel.settings.dask import is_loopback
from flywheel.workspace import Workspace


def tls_security(workspace: Workspace) -> Any:
    """From the settings' files or Dask's own configuration. With neither, on loopback, from the workspace's key."""
    settings = workspace.settings.dask
    paths = (settings.tls_ca_file, settings.tls_cert, settings.tls_key)
    security = _security(*(str(workspace.home / path.expanduser()) if path else None for path in paths))
    if not (any(paths) or security.tls_ca_file) and is_loopback(settings.address):
        certificate, private_key = _self_signed(workspace.key)
        return _security(certificate, certificate, private_key)
    try:
        if security.get_connection_args("client")["ssl_context"]:
            return security
        cause = "they are not set"
    except OSError as error:
        cause = error.strerror or type(error).__name__
    raise UnavailableError(
        f"The certificates for the Dask cluster cannot be used: {cause}. Give PEM files as tls_ca_file, tls_cert and "
        f"tls_key under [dask] in {workspace.settings_path}."
    )


def _security(authority: str | None, certificate: str | None, private_key: str | None) -> Any:
    """Dask takes each as a path, or as PEM text."""
    from distributed import Security

    fields = {"tls_ca_file": authority}
    for role in ("client", "scheduler", "worker"):
        fields |= {f"tls_{role}_cert": certificate, f"tls_{role}_key": private_key}
    given = {name: value for name, value in fields.items() if value}
    return Security(require_encryption=True, **given)  # type: ignore[no-untyped-call]


def _self_signed(key: Key) -> tuple[str, str]:
    """Ed25519 signs without randomness, so every process of the workspace makes the same certificate."""
    private_key = Ed25519PrivateKey.from_private_bytes(key.derive("dask certificate"))
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "flywheel-dask")])
    start, end = datetime(2020, 1, 1, tzinfo=UTC), datetime(9999, 1, 1, tzinfo=UTC)
    certificate = x509.CertificateBuilder(name, name, private_key.public_key(), 1, start, end).sign(private_key, None)
    return (
        certificate.public_bytes(Encoding.PEM).decode(),
        private_key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()).decode(),
    )
