"""Domains' DKIM keys, which come sealed under SENDY_SECRET_KEY."""

from collections.abc import Sequence
from functools import lru_cache

from sendy.intake.v1.internal_pb2 import SigningKey
from sendy_common.secrets.sealing import Sealer, is_whole, opens
from sendy_dispatcher import dkim

WRONG_SECRET = "SENDY_SECRET_KEY: does not open the stored DKIM keys. Give it the value that intake has"


class Keys:
    def __init__(self, sealer: Sealer) -> None:
        self.secret_is_proven = False
        self.secret_is_wrong = False
        self._sealer = sealer
        self._load = lru_cache(maxsize=2000)(self._unseal)

    def open(self, key: SigningKey) -> dkim.Key:
        """Raises `InvalidToken` if it was sealed under another secret."""
        return self._load(key.domain, key.selector, key.sealed_private_key, key.previous_selector)

    def try_secret_on(self, samples: Sequence[bytes]) -> None:
        """One key that opens clears the secret for good, and a damaged key says nothing about it."""
        self.secret_is_proven |= any(opens(self._sealer, sealed) for sealed in samples)
        self.secret_is_wrong = any(map(is_whole, samples)) and not self.secret_is_proven

    def _unseal(self, domain: str, selector: str, sealed: bytes, previous_selector: str) -> dkim.Key:
        key = dkim.Key.load(domain, selector, self._sealer.decrypt(sealed))
        self.secret_is_proven = True
        return key._replace(previous_selector=previous_selector)
