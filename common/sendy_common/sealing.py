"""Keys derived from SENDY_SECRET_KEY, and encryption at rest."""

import base64
from collections.abc import Sequence

from cryptography.fernet import Fernet, InvalidToken
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from pydantic import SecretStr

from sendy_common.settings import refuse


def derive_key(secret_key: SecretStr, purpose: str) -> bytes:
    """Stored data depends on each purpose's exact spelling."""
    return HKDF(SHA256(), 32, None, f"sendy/{purpose}".encode()).derive(secret_key.get_secret_value().encode())


def sealer(secret_key: SecretStr) -> Fernet:
    return Fernet(base64.urlsafe_b64encode(derive_key(secret_key, "at-rest")))


def opens(cipher: Fernet, sealed: bytes) -> bool:
    try:
        cipher.decrypt(sealed)
    except InvalidToken:
        return False
    return True


def require_key_opens(cipher: Fernet, samples: Sequence[bytes], what: str) -> None:
    """Exits unless the key opens one of the stored secrets. One that is damaged says nothing about the key."""
    if samples and not any(opens(cipher, sealed) for sealed in samples):
        refuse(f"SENDY_SECRET_KEY: does not open the stored {what}. Use the key that they were stored under")
