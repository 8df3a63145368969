"""Keeps SES's identities in step with Sendy's domains. SES verifies a domain by finding its DKIM key in DNS, and
signs with that key after rewriting headers. It allows one such call a second, so as few are made as can be."""

import asyncio
import base64
import re
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from botocore import exceptions
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from sendy.intake.v1.internal_pb2 import LeasedJob
from sendy_common.fairness.quotas import Turns
from sendy_common.fields import first_id_at
from sendy_common.mail.ses_keys import why_ses_refuses
from sendy_common.runtime.logs import log
from sendy_dispatcher import dkim

CALL_GAP_SECONDS = 1.05
# A send waits no longer than this for its domain's turn. Then it goes, and SES refuses it if it must.
WAIT_SECONDS = 5

_MADE_BY_SENDY = re.compile(r"sendy-[0-9a-f]{8}")

Call = Callable[..., Awaitable[Any]]


class _CannotRegister(Exception):
    """Its text says why, and what to do."""


@dataclass
class _Registration:
    selector: str
    started_at: float
    task: asyncio.Task[str]  # gives the problem, if there was one
    comes_first: bool


class Identities:
    def __init__(self, call: Call, recheck_seconds: float, *, replaces_keys: bool) -> None:
        self._replaces_keys = replaces_keys
        self._call = call
        self._recheck_seconds = recheck_seconds
        self._first_new_domain_id = first_id_at(datetime.now(UTC))
        self._by_domain: dict[str, _Registration] = {}
        self._turn = asyncio.Lock()
        self._account_turns = Turns(1)
        # Look-ups that no send waits for queue here first, so that a restart's many delay a new domain by one.
        self._background_turn = asyncio.Semaphore()
        self._next_call_at = 0.0

    async def before_send(self, job: LeasedJob, key: dkim.Key) -> None:
        """A domain that is older than this process is likely registered, so its mail does not wait to make sure."""
        known = self._by_domain.get(key.domain)
        if known is None or known.selector != key.selector:
            is_new = known is None and job.domain_id >= self._first_new_domain_id
            known = self._start(job, key, create_first=is_new, comes_first=is_new or known is not None)
        elif known.task.done() and known.task.result() and self._is_stale(known):
            known = self._start(job, key, comes_first=False)
        if known.comes_first and not known.task.done():
            await asyncio.wait([known.task], timeout=max(0, known.started_at + WAIT_SECONDS - time.monotonic()))

    def after_refusal(self, job: LeasedJob, key: dkim.Key) -> str:
        """For a sender that SES has not verified. Returns what last went wrong in registering it, if anything."""
        known = self._by_domain[key.domain]
        if not known.task.done():
            if not known.comes_first:
                self._start(job, key, comes_first=True)
            return ""
        if known.selector == key.selector and self._is_stale(known):
            self._start(job, key, comes_first=True)
        return known.task.result()

    def close(self) -> None:
        for registration in self._by_domain.values():
            registration.task.cancel()

    def _is_stale(self, registration: _Registration) -> bool:
        return time.monotonic() - registration.started_at >= self._recheck_seconds

    def _start(self, job: LeasedJob, key: dkim.Key, *, comes_first: bool, create_first: bool = False) -> _Registration:
        if earlier := self._by_domain.get(key.domain):
            earlier.task.cancel()  # or it might put an old key over this one
        queue = self._account_turns.of(job.account_id) if comes_first else self._background_turn
        task = asyncio.create_task(self._register_in_turn(queue, key, create_first))
        self._by_domain[key.domain] = registration = _Registration(key.selector, time.monotonic(), task, comes_first)
        return registration

    async def _register_in_turn(self, queue: asyncio.Semaphore, key: dkim.Key, create_first: bool) -> str:
        try:
            async with queue:
                await self._register(key, create_first)
        except (exceptions.ClientError, exceptions.BotoCoreError, _CannotRegister) as error:
            log.warning("could not register a domain with SES", domain=key.domain, cause=str(error)[:300])
            return f"Could not register the DKIM key of {key.domain} with SES: {error}"
        return ""

    async def _register(self, key: dkim.Key, create_first: bool) -> None:
        der = key.private_key.private_bytes(Encoding.DER, PrivateFormat.TraditionalOpenSSL, NoEncryption())
        signing = {"DomainSigningSelector": key.selector, "DomainSigningPrivateKey": base64.b64encode(der).decode()}
        unfit = why_ses_refuses(key.selector, key.private_key.key_size)

        async def give(method: str, expected_error: str | None = None, **arguments: Any) -> bool:
            if unfit:
                raise _CannotRegister(f"{unfit} Rotate the domain's key.")
            return await self._paced(method, key, expected_error, **arguments) is not None

        async def create() -> bool:
            return await give("create_email_identity", "AlreadyExistsException", DkimSigningAttributes=signing)

        if create_first and not unfit and await create():
            return
        identity = await self._paced("get_email_identity", key, "NotFoundException")
        if identity is None:
            await create()
            return
        # Setting a key makes SES verify it again. That is wanted only for a new one, or when SES has stopped looking.
        attributes = identity.get("DkimAttributes", {})
        selectors = attributes.get("Tokens", [])
        failed = "FAILED" in (attributes.get("Status"), identity.get("VerificationStatus"))
        if key.selector in selectors and not failed:
            return
        if self._replaces_keys or all(_is_ours(key, selector) for selector in selectors):
            await give(
                "put_email_identity_dkim_signing_attributes",
                SigningAttributesOrigin="EXTERNAL",
                SigningAttributes=signing,
            )
        elif attributes.get("Status") != "SUCCESS":
            raise _CannotRegister(
                "SES has another key for it, which it has not verified."
                " Publish that key, or add `replace_dkim=true` to the provider's URL."
            )

    async def _paced(self, method: str, key: dkim.Key, expected_error: str | None = None, **arguments: Any) -> Any:
        """None for the expected error."""
        async with self._turn:
            await asyncio.sleep(self._next_call_at - time.monotonic())
            try:
                return await self._call(method, EmailIdentity=key.domain, **arguments)
            except exceptions.ClientError as error:
                if error.response.get("Error", {}).get("Code", "") == expected_error:
                    return None
                raise
            finally:
                self._next_call_at = time.monotonic() + CALL_GAP_SECONDS


def _is_ours(key: dkim.Key, selector: str) -> bool:
    """Any other key may be signing the domain's other mail, which would stop while SES verified ours."""
    return selector in (key.selector, key.previous_selector) or bool(_MADE_BY_SENDY.fullmatch(selector))
