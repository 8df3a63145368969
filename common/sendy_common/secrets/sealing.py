"""Keys derived from SENDY_SECRET_KEY, and encryption at rest."""

import base64
from collections.abc import Mapping, Sequence

from cryptography.fernet import Fernet, InvalidToken, MultiFernet
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from pydantic import SecretStr

from sendy_common.runtime.settings import refuse


def derive_key(secret_key: SecretStr, purpose: str) -> bytes:
    """Stored data depends on each purpose's exact spelling."""
    return HKDF(SHA256(), 32, None, f"sendy/{purpose}".encode()).derive(secret_key.get_secret_value().encode())


class Sealer:
    """Encrypts under the first secret key, and decrypts under any."""

    def __init__(self, secret_keys: Sequence[SecretStr], purpose: str) -> None:
        ciphers = [Fernet(base64.urlsafe_b64encode(derive_key(each, purpose))) for each in secret_keys]
        self.current, self._any = ciphers[0], MultiFernet(ciphers)

    def encrypt(self, data: bytes) -> bytes:
        return self.current.encrypt(data)

    def decrypt(self, token: bytes, ttl: int | None = None) -> bytes:
        """Raises `InvalidToken` if no key opens it, or if it is more than `ttl` seconds old."""
        return self._any.decrypt(token, ttl)


def sealer(secret_key: SecretStr, *old_keys: SecretStr) -> Sealer:
    """For the secrets in a database."""
    return Sealer((secret_key, *old_keys), "at-rest")


def opens(cipher: Fernet | Sealer, sealed: bytes) -> bool:
    try:
        cipher.decrypt(sealed)
    except InvalidToken:
        return False
    return True


def require_key_opens(cipher: Sealer, samples: Mapping[str, bytes], what: str) -> None:
    """Exits if a stored secret is under another key, as when an old key is dropped before `sendy reseal` has run.

    `samples` is by the id of each secret's owner. One that is damaged says nothing about the key.
    """
    if closed := [owner for owner, sealed in samples.items() if is_whole(sealed) and not opens(cipher, sealed)]:
        refuse(
            f"SENDY_SECRET_KEY: does not open the stored {what}, such as those of {', '.join(closed[:3])}. "
            "Use the key that they were stored under, or list it in SENDY_SECRET_KEY_OLD"
        )


def is_whole(sealed: bytes) -> bool:
    """It has the form of a Fernet token: the version 0x80, 56 bytes of time, IV and HMAC, and blocks of 16."""
    try:
        token = base64.urlsafe_b64decode(sealed)
    except ValueError:
        return False
    return token.startswith(b"\x80") and len(token) > 57 and (len(token) - 57) % 16 == 0
