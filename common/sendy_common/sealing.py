"""Keys derived from SENDY_SECRET_KEY, and encryption at rest."""

import base64

from cryptography.fernet import Fernet
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from pydantic import SecretStr


def derive_key(secret_key: SecretStr, purpose: str) -> bytes:
    """Stored data depends on each purpose's exact spelling."""
    return HKDF(SHA256(), 32, None, f"sendy/{purpose}".encode()).derive(secret_key.get_secret_value().encode())


def sealer(secret_key: SecretStr) -> Fernet:
    return Fernet(base64.urlsafe_b64encode(derive_key(secret_key, "at-rest")))
