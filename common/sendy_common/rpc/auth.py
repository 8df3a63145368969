"""Who is calling: an account's API key, the admin key, or the service token."""

import asyncio
import hashlib
import hmac
import time
from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping
from functools import partial
from types import MappingProxyType
from typing import NamedTuple

from cachetools import TTLCache
from pydantic import SecretStr

from sendy.intake.v1.internal_pb2 import KeyOwner, ResolveKeyRequest
from sendy.intake.v1.internal_pb2_grpc import IdentityServiceStub
from sendy.intake.v1.internal_people_pb2_grpc import SignInServiceStub
from sendy_common.errors import SendyError, is_outage

# With the time that a look-up may take, a revoked key stops within the promised 5 s.
KEY_CACHE_SECONDS = 2
KEY_LOOKUP_SECONDS = 2.5
# How a named admin key and an operator's sign-in begin. No other wrong admin key costs a look-up.
OPERATOR_PREFIX = "sendy_admin_"


class Caller(NamedTuple):
    account_id: str = ""
    idempotency_keys: tuple[str, ...] = ()
    request_bytes: int = 0
    headers: Mapping[str, str] = MappingProxyType({})  # by lower-case name, `authorization` among them
    key_id: str = ""  # or a member's id. Empty for the operator and for services
    domains: tuple[str, ...] = ()  # the only ones that its key may send from; none means all
    # What is wrong with the emails of a JSON send, by position. The send is refused for it unless it is a replay.
    faults: Mapping[int, SendyError] = MappingProxyType({})


def domain_refusal(key_domains: Collection[str], domains: Iterable[str]) -> SendyError | None:
    """Why a key with these `domains` may not send from those. The match is exact, whatever the account may do."""
    for domain in domains if key_domains else ():
        if domain not in key_domains:
            message = f"This API key may not send from {domain}. Use a `from` in its `domains`, or another key."
            return SendyError("permission_denied", message, field="from")
    return None


def require_domain(caller: Caller, domain: str) -> None:
    if refusal := domain_refusal(caller.domains, [domain]):
        raise refusal


def hash_key(secret: str) -> bytes:
    """A key is 256 random bits, so a fast hash is enough."""
    return hashlib.sha256(secret.encode(errors="replace")).digest()


def unknown_key() -> SendyError:
    return SendyError("unauthenticated", "The API key is unknown or revoked. Use a current key.")


def wrong_admin_key() -> SendyError:
    return SendyError("unauthenticated", "The admin key is unknown or revoked. Use a current key.", fault="admin key")


def unexpired(owner: KeyOwner) -> KeyOwner:
    if owner.HasField("expires_at") and owner.expires_at.ToNanoseconds() <= time.time_ns():
        message = f"The API key expired at {owner.expires_at.ToJsonString()}. Use a current key."
        raise SendyError("unauthenticated", message)
    return owner


def require_secret(presented: str, current: SecretStr | None, earlier: Iterable[SecretStr], what: str) -> None:
    """Earlier values are honoured only beside a current one."""
    digest, honoured = hash_key(presented), () if current is None else (current, *earlier)
    if not any(hmac.compare_digest(digest, hash_key(each.get_secret_value())) for each in honoured):
        raise SendyError("unauthenticated", f"This method needs `Authorization: Bearer <{what}>`.", fault=what)


class KeyCache:
    """Resolves API keys. Callers with the same key share one look-up and its answer, refusals included,
    so repeating a wrong key costs the database nothing."""

    def __init__(self, look_up: Callable[[bytes], Awaitable[KeyOwner]]) -> None:
        self._look_up = look_up
        self._answers: TTLCache[bytes, asyncio.Future[KeyOwner]] = TTLCache(10_000, KEY_CACHE_SECONDS)

    @classmethod
    def through(cls, intake: IdentityServiceStub) -> "KeyCache":
        def look_up(sha256: bytes) -> Awaitable[KeyOwner]:
            return intake.ResolveKey(ResolveKeyRequest(sha256=sha256), timeout=KEY_LOOKUP_SECONDS)

        return cls(look_up)

    @classmethod
    def of_operators(cls, intake: SignInServiceStub) -> "KeyCache":
        return cls(lambda sha256: intake.ResolveOperator(ResolveKeyRequest(sha256=sha256), timeout=KEY_LOOKUP_SECONDS))

    async def owner(self, secret: str) -> KeyOwner:
        if not secret:
            raise SendyError("unauthenticated", "Send an API key, as `Authorization: Bearer <API key>`.")
        sha256 = hash_key(secret)
        answer = self._answers.get(sha256)
        if answer is None:
            answer = self._answers[sha256] = asyncio.ensure_future(self._look_up(sha256))
            answer.add_done_callback(partial(self._forget_if_outage, sha256))
        try:
            return unexpired(answer.result() if answer.done() else await asyncio.shield(answer))
        except Exception as error:
            raise error.with_traceback(None) from None

    def _forget_if_outage(self, sha256: bytes, answer: asyncio.Future[KeyOwner]) -> None:
        """As a callback, since all who asked may have hung up by now."""
        if not answer.cancelled() and isinstance(error := answer.exception(), Exception) and is_outage(error):
            self._answers.pop(sha256, None)
