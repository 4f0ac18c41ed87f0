"""The TLS and SASL side of a test broker."""

import base64
import json
import time
from pathlib import Path

from harness.certificates import Authority

LISTENERS = {"SSL": "SSL", "MTLS": "SSL", "SASL_PLAINTEXT": "SASL_PLAINTEXT", "SASL_SSL": "SASL_SSL"}
PLAIN_USERS = {"alice": "alice-secret", "bob": "bob-secret"}

_MODULES = "org.apache.kafka.common.security"
_LOGINS = {
    "plain": f"{_MODULES}.plain.PlainLoginModule required "
    + " ".join(f'user_{name}="{password}"' for name, password in PLAIN_USERS.items()),
    "scram-sha-256": f"{_MODULES}.scram.ScramLoginModule required",
    "scram-sha-512": f"{_MODULES}.scram.ScramLoginModule required",
    "oauthbearer": f"{_MODULES}.oauthbearer.OAuthBearerLoginModule required "
    'unsecuredLoginStringClaim_sub="broker" unsecuredValidatorAllowableClockSkewMs="1000"',
}


def security_settings(authority: Authority) -> dict[str, object]:
    keystore: Path = authority.issue("broker").bundle
    return {
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": keystore,
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": authority.certificate,
        "listener.name.mtls.ssl.client.auth": "required",
        "sasl.enabled.mechanisms": ",".join(_LOGINS).upper(),
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "allow.everyone.if.no.acl.found": True,
        **{
            f"listener.name.{listener}.{mechanism}.sasl.jaas.config": f"{login};"
            for listener in ("sasl_plaintext", "sasl_ssl")
            for mechanism, login in _LOGINS.items()
        },
    }


def unsecured_token(subject: str, lifetime: float = 3600) -> str:
    """A JWT that the broker's OAUTHBEARER listeners accept for `lifetime` seconds."""
    now = int(time.time())
    expiry = now + int(lifetime)
    parts = ({"alg": "none"}, {"sub": subject, "iat": min(now, expiry - 1), "exp": expiry})
    return "".join(base64.urlsafe_b64encode(json.dumps(p).encode()).decode().rstrip("=") + "." for p in parts)
