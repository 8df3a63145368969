"""Signed marks that name a job, so that feedback about it can be told from a forgery.

Mail that has left carries them for years, so their form cannot change.
"""

import hmac
import re
import uuid

from pydantic import SecretStr

from sendy_common.sealing import derive_key

HEADER = "X-Sendy-Job"

# Lower-case hex, because some servers change the case of an address.
_MARK = re.compile(r"([0-9a-f]{32})-([0-9a-f]{24})")


class Marks:
    def __init__(self, secret_key: SecretStr, bounce_domain: str | None) -> None:
        self._key = derive_key(secret_key, "job-marks")
        self.bounce_domain = bounce_domain

    def mark(self, job_id: str) -> str:
        digits = job_id.replace("-", "")
        return f"{digits}-{hmac.digest(self._key, digits.encode(), 'sha256').hex()[:24]}"

    def return_address(self, job_id: str) -> str | None:
        return f"b-{self.mark(job_id)}@{self.bounce_domain}" if self.bounce_domain else None

    def job_in(self, text: str) -> str | None:
        """The job that a header value or a return address names, if its signature is good."""
        match = _MARK.search(text.lower())
        if match and hmac.compare_digest(match[0], self.mark(match[1])):
            return str(uuid.UUID(match[1]))
        return None
