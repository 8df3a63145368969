"""Lets a key replay after `sendy repair` has brought it back from Kafka.

Events carry the fingerprint under a secret. In the clear, it would let Kafka's readers guess a short code in a message
whose other words they know.
"""

import hmac
from collections.abc import Sequence

from pydantic import SecretStr

from sendy_common.fields.addresses import address_key
from sendy_common.secrets.sealing import derive_key
from sendy_intake.jobs.lifecycle import Job
from sendy_intake.submissions.draft import Draft

REVIVED = b"\xff"  # in place of a fingerprint's version byte, and followed by what the event carried
_KEYED_BYTES = 16


def is_revived(stored: bytes) -> bool:
    """One that an erasure has hashed may start with any byte, but it is longer."""
    return stored.startswith(REVIVED) and len(stored) <= len(REVIVED) + _KEYED_BYTES


class KeyedFingerprints:
    def __init__(self, secret_keys: Sequence[SecretStr]) -> None:
        self._keys = [derive_key(each, "event-fingerprints") for each in secret_keys]

    def of(self, draft: Draft) -> bytes:
        return _keyed(self._keys[0], draft) if draft.key else b""

    def is_same(self, draft: Draft, revived: bytes, jobs: Sequence[Job]) -> bool:
        """Events of 0.1.0 carried none, and then only the recipients can be compared."""
        if keyed := revived.removeprefix(REVIVED):
            return any(keyed == _keyed(key, draft) for key in self._keys)
        recipients = {each.key for email in draft.emails for each in email.recipients}
        return {address_key(job.recipient) for job in jobs if job.recipient} <= recipients


def _keyed(key: bytes, draft: Draft) -> bytes:
    """With the account and its key, so that two messages cannot be seen to be alike."""
    return hmac.digest(key, f"{draft.account_id} {draft.key}\n".encode() + draft.fingerprint, "sha256")[:_KEYED_BYTES]
