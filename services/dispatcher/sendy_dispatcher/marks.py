"""Signed marks that name a job, so that feedback about it can be told from a forgery.

Mail that has left carries them for years, so their form cannot change.
"""

import hmac
import re
import uuid
from collections.abc import Sequence

from pydantic import SecretStr

from sendy_common.secrets.sealing import derive_key

HEADER = "X-Sendy-Job"

# Lower-case hex, because some servers change the case of an address.
_MARK = re.compile(r"([0-9a-f]{32})-([0-9a-f]{24})")


def _signed(key: bytes, digits: str) -> str:
    return f"{digits}-{hmac.digest(key, digits.encode(), 'sha256').hex()[:24]}"


class Marks:
    def __init__(self, secret_key: SecretStr, bounce_domain: str | None, old_keys: Sequence[SecretStr] = ()) -> None:
        self._keys = [derive_key(each, "job-marks") for each in (secret_key, *old_keys)]
        self.bounce_domain = bounce_domain

    def mark(self, job_id: str) -> str:
        return _signed(self._keys[0], job_id.replace("-", ""))

    def return_address(self, job_id: str) -> str | None:
        return f"b-{self.mark(job_id)}@{self.bounce_domain}" if self.bounce_domain else None

    def job_in(self, text: str) -> str | None:
        """The job that a header value or a return address names, if its signature is good."""
        match = _MARK.search(text.lower())
        if match and any(hmac.compare_digest(match[0], _signed(key, match[1])) for key in self._keys):
            return str(uuid.UUID(match[1]))
        return None
