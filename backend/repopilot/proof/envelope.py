"""The DSSE envelope around a statement: signing it, and finding out who signed it."""

import base64
import json
from typing import Literal

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from pydantic import BaseModel, Field, field_validator

PAYLOAD_TYPE = "application/vnd.in-toto+json"
_MAX_SIGNATURES = 16


def fingerprint(key: Ed25519PublicKey) -> str:
    """As `ssh-keygen -l` prints it."""
    digest = serialization.ssh_key_fingerprint(key, hashes.SHA256())
    return "SHA256:" + base64.b64encode(digest).decode().rstrip("=")


def pre_authentication(payload_type: str, payload: bytes) -> bytes:
    """The bytes that DSSE signs."""
    kind = payload_type.encode()
    return b"DSSEv1 %d %b %d %b" % (len(kind), kind, len(payload), payload)


def seal(payload: bytes, key: Ed25519PrivateKey) -> bytes:
    """Ed25519 uses no randomness, so one payload and one key always give the same envelope."""
    public = key.public_key().public_bytes(serialization.Encoding.OpenSSH, serialization.PublicFormat.OpenSSH)
    signature = key.sign(pre_authentication(PAYLOAD_TYPE, payload))
    envelope = {
        "payloadType": PAYLOAD_TYPE,
        "signatures": [{"keyid": public.decode(), "sig": base64.b64encode(signature).decode()}],
        "payload": base64.b64encode(payload).decode(),
    }
    return json.dumps(envelope, indent=2).encode() + b"\n"


def _decoded(text: object) -> bytes:
    """DSSE allows both base64 alphabets."""
    if not isinstance(text, str):
        raise ValueError("not base64 text")
    return base64.b64decode(text, altchars=b"-_" if "-" in text or "_" in text else None, validate=True)


class Signature(BaseModel):
    keyid: str = ""
    """The public key itself, in OpenSSH's form. It says which key to try, and nothing about whom to trust."""
    sig: bytes

    _decode = field_validator("sig", mode="before")(_decoded)

    def signer(self, message: bytes) -> str | None:
        try:
            key = serialization.load_ssh_public_key(self.keyid.encode())
            if not isinstance(key, Ed25519PublicKey):
                return None
            key.verify(self.sig, message)
        except (ValueError, UnsupportedAlgorithm, InvalidSignature):
            return None
        return fingerprint(key)


class Envelope(BaseModel):
    payload_type: Literal["application/vnd.in-toto+json"] = Field(alias="payloadType")
    payload: bytes
    signatures: list[Signature] = Field(max_length=_MAX_SIGNATURES)

    _decode = field_validator("payload", mode="before")(_decoded)

    def signers(self) -> tuple[str, ...]:
        """The fingerprint of each key whose signature holds."""
        message = pre_authentication(self.payload_type, self.payload)
        return tuple(filter(None, (signature.signer(message) for signature in self.signatures)))
