"""The links that tell of an open or a click.

Each holds its job and its destination, so following one needs no database. They are sealed, so none can be altered to
lead elsewhere, and a proxy's log does not show a reset link. Mail carries them for years, so their form cannot change.
"""

import base64
import uuid
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESSIV
from pydantic import SecretStr

from sendy_common.secrets.sealing import derive_key

PATH = "/t/"

_ID_BYTES = 16


class Tracked(NamedTuple):
    job_id: str
    destination: str  # empty for the image that tells of an open


class TrackingLinks:
    def __init__(
        self, secret_key: SecretStr, public_url: str | None = None, old_keys: Sequence[SecretStr] = ()
    ) -> None:
        self._ciphers = [AESSIV(derive_key(each, "tracking-links")) for each in (secret_key, *old_keys)]
        self.public_url = (public_url or "").rstrip("/")

    def link(self, job_id: str, destination: str = "") -> str:
        sealed = self._ciphers[0].encrypt(uuid.UUID(job_id).bytes + destination.encode(), None)
        return f"{self.public_url}{PATH}{_spelt(sealed)}"

    def read(self, token: str) -> Tracked | None:
        """Takes what follows `PATH`. None if it was altered."""
        for cipher in self._ciphers:
            with suppress(InvalidTag, ValueError):
                sealed = base64.urlsafe_b64decode(token + "==")
                if _spelt(sealed) == token:
                    plain = cipher.decrypt(sealed, None)
                    return Tracked(str(uuid.UUID(bytes=plain[:_ID_BYTES])), plain[_ID_BYTES:].decode())
        return None


def _spelt(sealed: bytes) -> str:
    return base64.urlsafe_b64encode(sealed).decode().rstrip("=")
