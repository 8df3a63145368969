"""The link by which one recipient of one email unsubscribes.

It names the job and holds no address. Mail that has left carries it for years, so its form cannot change.
"""

import hmac
import re
import uuid
from collections.abc import Sequence

from pydantic import SecretStr

from sendy_common.secrets.sealing import derive_key

PATH = "/unsubscribe/"

# Lower-case hex: one spelling for each job, and nothing that a mail program would escape or cut off.
_TOKEN = re.compile(r"([0-9a-f]{32})[0-9a-f]{32}")


def _signed(key: bytes, digits: str) -> str:
    return digits + hmac.digest(key, digits.encode(), "sha256").hex()[:32]


class UnsubscribeLinks:
    def __init__(
        self, secret_key: SecretStr, public_url: str | None = None, old_keys: Sequence[SecretStr] = ()
    ) -> None:
        self._keys = [derive_key(each, "unsubscribe-links") for each in (secret_key, *old_keys)]
        self._public_url = public_url

    def token(self, job_id: str) -> str:
        return _signed(self._keys[0], job_id.replace("-", ""))

    def link(self, job_id: str) -> str | None:
        """None if SENDY_PUBLIC_URL is not set."""
        return f"{self._public_url.rstrip('/')}{PATH}{self.token(job_id)}" if self._public_url else None

    def job_of(self, token: str) -> str | None:
        """The id of the job that the token names, or None if it was altered."""
        match = _TOKEN.fullmatch(token)
        if match and any(hmac.compare_digest(token, _signed(key, match[1])) for key in self._keys):
            return str(uuid.UUID(match[1]))
        return None
