"""The key that signs receipts: the one that a setting gives, or one made on first use."""

from pathlib import Path

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from repopilot.domain.errors import InputError
from repopilot.proof.envelope import fingerprint
from repopilot.settings import Settings
from repopilot.source.user_files import expanded
from repopilot.store.blobs import write_atomically
from repopilot.store.home import Store

_ARMOUR = "-----BEGIN"
_HOW_TO_MAKE_ONE = "`ssh-keygen -t ed25519` makes one."


def signing_key(store: Store, settings: Settings) -> Ed25519PrivateKey:
    if settings.signing_key is None:
        file = _own_key_file(store)
        return _parse(file.read_bytes(), f"The signing key {file}")
    # No message repeats the setting: a key that lost its first line would be printed as if it were a path.
    given = settings.signing_key.get_secret_value()
    try:
        pem = given.encode() if _ARMOUR in given else expanded(given).read_bytes()
    except OSError as error:
        raise InputError(
            f"The setting signing_key is neither a PEM key nor the path of one ({error.strerror}). {_HOW_TO_MAKE_ONE}"
        ) from None
    return _parse(pem, "The setting signing_key")


def signer(store: Store, settings: Settings) -> str:
    """The fingerprint that `verify` will print for this user's receipts."""
    return fingerprint(signing_key(store, settings).public_key())


def _own_key_file(store: Store) -> Path:
    folder = store.home / "keys"
    file = folder / "signing.pem"
    with store.locks.hold("signing-key"):
        if not file.exists():
            folder.mkdir(mode=0o700, exist_ok=True)
            pem = Ed25519PrivateKey.generate().private_bytes(
                serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
            )
            write_atomically(file, pem)
            file.chmod(0o600)
    return file


def _parse(pem: bytes, origin: str) -> Ed25519PrivateKey:
    load = serialization.load_ssh_private_key if b"OPENSSH" in pem else serialization.load_pem_private_key
    try:
        key = load(pem, None)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, Ed25519PrivateKey):
        raise InputError(f"{origin} is not an Ed25519 private key in PEM with no passphrase. {_HOW_TO_MAKE_ONE}")
    return key
