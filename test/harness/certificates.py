"""A throw-away certificate authority. All files are PEM."""

import subprocess
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Identity:
    certificate: Path
    key: Path
    bundle: Path  # the key and then the certificate, as Kafka's key store wants them


class Authority:
    def __init__(self, directory: Path, name: str = "ca") -> None:
        self._directory = directory
        self._own = self._create(name, [])
        self.certificate = self._own.certificate

    def issue(self, name: str, hosts: str = "IP:127.0.0.1", password: str | None = None) -> Identity:
        """Signs a certificate for CN=name; a password encrypts its key."""
        options: list[str | Path] = [
            *("-CA", self._own.certificate, "-CAkey", self._own.key),
            *("-addext", "basicConstraints=critical,CA:FALSE", "-addext", f"subjectAltName={hosts}"),
        ]
        return self._create(name, options, password)

    def _create(self, name: str, options: list[str | Path], password: str | None = None) -> Identity:
        identity = Identity(*(self._directory / f"{name}.{suffix}" for suffix in ("crt", "key", "pem")))
        command: list[str | Path] = [
            *("openssl", "req", "-x509", "-days", "2", "-subj", f"/CN={name}"),
            *("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"),
            *(("-passout", f"pass:{password}") if password else ("-nodes",)),
            *("-keyout", identity.key, "-out", identity.certificate, *options),
        ]
        subprocess.run(command, check=True, capture_output=True)
        identity.bundle.write_text(identity.key.read_text() + identity.certificate.read_text())
        # PostgreSQL runs as another user when the tests run as root.
        for path in (identity.certificate, identity.key, identity.bundle):
            path.chmod(0o644)
        return identity
