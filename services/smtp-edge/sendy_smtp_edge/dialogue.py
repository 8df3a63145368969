"""A sender's SMTP connection."""

import asyncio
import base64
import binascii
from dataclasses import dataclass, field
from typing import Any

from aiosmtpd.smtp import AuthResult
from cachetools import TTLCache
from prometheus_client import Counter

from sendy.intake.v1.internal_pb2 import MimeSubmission
from sendy_common import logs
from sendy_common.addresses import parse_address
from sendy_common.auth import KeyCache
from sendy_common.errors import SendyError
from sendy_common.fields import new_id
from sendy_common.limits import MAX_RECIPIENTS
from sendy_common.logs import log
from sendy_common.serving import as_refusal
from sendy_common.smtp_server import Dialogue, Port, refusal_reply
from sendy_smtp_edge.forwarding import Forwarder

MAX_FAILED_LOGINS = 3  # on one connection
FREE_FAILURES = 5  # from one address, before each further failure is answered slowly
MAX_DELAY_SECONDS = 5

MESSAGES = Counter("sendy_smtp_messages", "Messages offered over SMTP.", ["result"])
FAILED_LOGINS = Counter("sendy_smtp_failed_logins", "SMTP logins with a wrong key.")


@dataclass
class Edge:
    """What all connections share."""

    port: Port
    keys: KeyCache
    forwarder: Forwarder
    recent_failures: TTLCache[str, int] = field(default_factory=lambda: TTLCache(10_000, 60))


class SenderDialogue(Dialogue):
    def __init__(self, edge: Edge, **options: Any) -> None:
        super().__init__(edge.port, **options)
        self._auth_required = True  # set here, since the constructor warns needlessly on implicit TLS
        self._edge = edge
        self._api_key = ""
        self._failed_logins = 0
        self._recipient_keys: set[str] = set()

    async def _handle_client(self) -> None:
        # NOOP restarts the idle timeout, so without this a stranger could keep a connection for ever.
        deadline = self.loop.call_later(self.port.timeout_seconds, self._require_login)
        try:
            await super()._handle_client()
        finally:
            deadline.cancel()

    def _require_login(self) -> None:
        if not self._api_key:
            self.hang_up("421 4.7.0 Timed out waiting for a login.")

    async def smtp_AUTH(self, arg: str) -> None:
        mechanism, space, rest = (arg or "").partition(" ")
        await super().smtp_AUTH(mechanism.upper() + space + rest)
        if self._failed_logins >= MAX_FAILED_LOGINS:
            self.hang_up("421 4.7.0 Too many failed logins.")

    async def auth_PLAIN(self, _: Any, args: list[str]) -> AuthResult:
        answer = await self._answer(args, "")
        if answer is None:
            return AuthResult(success=False, handled=True)
        return await self._log_in(answer.rpartition(b"\0")[2])  # RFC 4616 2

    async def auth_LOGIN(self, _: Any, args: list[str]) -> AuthResult:
        if await self._answer(args, "Username:") is None or (key := await self._answer([], "Password:")) is None:
            return AuthResult(success=False, handled=True)
        return await self._log_in(key)

    async def _answer(self, args: list[str], prompt: str) -> bytes | None:
        """What came with the command, or else the answer to a prompt. None once a refusal has been sent."""
        if len(args) < 2:
            answer = await self.challenge_auth(prompt)
            return answer if isinstance(answer, bytes) else None
        try:
            return base64.b64decode(args[1].encode(errors="replace"), validate=args[1] != "=")
        except binascii.Error:
            await self.push("501 5.5.2 The answer is not base64.")
            return None

    async def _log_in(self, password: bytes) -> AuthResult:
        api_key = password.decode(errors="replace").strip()
        try:
            await self._edge.keys.owner(api_key)
        except Exception as error:
            refusal = as_refusal(error)
            if refusal.name != "unauthenticated":
                return AuthResult(success=False, handled=False, message=refusal_reply(refusal, "454 4.7.0"))
            await self._slow_down()
            return AuthResult(success=False, handled=False, message="535 5.7.8 Use a current API key as the password.")
        self._api_key = api_key
        return AuthResult(success=True)

    async def _slow_down(self) -> None:
        """Only failures wait, so a bad neighbour behind the same address locks nobody out."""
        assert self.session
        proxied = self.session.proxy_data and self.session.proxy_data.src_addr
        peer: Any = self.session.peer
        address = str(proxied or peer[0])
        failures = self._edge.recent_failures[address] = self._edge.recent_failures.get(address, 0) + 1
        self._failed_logins += 1
        FAILED_LOGINS.inc()
        log.warning("login failed", client=address)
        await asyncio.sleep(min(max(0, failures - FREE_FAILURES) * 0.5, MAX_DELAY_SECONDS))

    def add_recipient(self, recipients: list[str], address: str) -> str:
        try:
            key = parse_address("RCPT TO", address).key
        except SendyError as error:
            return refusal_reply(error, "501 5.1.3")
        if not recipients:
            self._recipient_keys.clear()
        # One too many is kept, to refuse the whole message later: clients overlook a refused RCPT.
        if key not in self._recipient_keys and len(recipients) <= MAX_RECIPIENTS:
            self._recipient_keys.add(key)
            recipients.append(address)
        return "250 2.1.5 OK"

    async def take_message(self, sender: str, recipients: list[str], content: bytes) -> str:
        if len(recipients) > MAX_RECIPIENTS:
            return f"554 5.5.3 A message may have {MAX_RECIPIENTS} recipients. Split it."
        request_id = new_id()
        logs.request_id.set(request_id)
        try:
            owner = await self._edge.keys.owner(self._api_key)  # again, in case it has been revoked
            submission = MimeSubmission(
                account_id=owner.account_id,
                envelope_sender=sender,
                recipients=recipients,
                content=content,
                request_id=request_id,
            )
            *others, last = await self._edge.forwarder.forward(submission, len(content))
        except Exception as error:
            refusal = as_refusal(error)
            MESSAGES.labels(refusal.name).inc()
            log.info("refused", name=refusal.name)
            return refusal_reply(refusal)
        MESSAGES.labels("queued").inc()
        return "".join(f"250-2.0.0 Queued as {job_id}\r\n" for job_id in others) + f"250 2.0.0 Queued as {last}"
