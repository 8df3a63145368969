"""A sender's SMTP connection."""

import asyncio
import base64
import binascii
from dataclasses import dataclass, field
from typing import Any

from aiosmtpd.smtp import AuthResult
from prometheus_client import Counter

from sendy.intake.v1.internal_pb2 import MimeSubmission
from sendy_common.errors import SendyError
from sendy_common.fairness.failed_logins import FailedLogins
from sendy_common.fairness.quotas import Quota
from sendy_common.fields import new_id
from sendy_common.fields.addresses import parse_address
from sendy_common.fields.limits import MAX_RECIPIENTS
from sendy_common.mail.smtp_server import Dialogue, Port, refusal_reply
from sendy_common.rpc.auth import KeyCache
from sendy_common.rpc.serving import as_refusal
from sendy_common.runtime import logs
from sendy_common.runtime.logs import log
from sendy_smtp_edge.forwarding import Forwarder

MAX_FAILED_LOGINS = 3  # on one connection
DELAY_STEP_SECONDS = 0.5
MAX_DELAY_SECONDS = 5
ASSURED_CONNECTIONS = 2
SENDING_SCOPES = ("send", "full")

MESSAGES = Counter("sendy_smtp_messages", "Messages offered over SMTP.", ["result"])
FAILED_LOGINS = Counter("sendy_smtp_failed_logins", "SMTP logins with a wrong key.")


@dataclass
class Edge:
    """What all connections share."""

    port: Port
    keys: KeyCache
    forwarder: Forwarder
    recent_failures: FailedLogins = field(default_factory=FailedLogins)
    logins: Quota = field(init=False)

    def __post_init__(self) -> None:
        self.logins = Quota("SMTP connections", self.port.max_connections, ASSURED_CONNECTIONS)


class SenderDialogue(Dialogue):
    def __init__(self, edge: Edge, **options: Any) -> None:
        super().__init__(edge.port, **options)
        self._auth_required = True  # set here, since the constructor warns needlessly on implicit TLS
        self._edge = edge
        self._api_key = ""
        self._failed_logins = 0
        self._over_quota = False
        self._recipient_keys: set[str] = set()

    async def _handle_client(self) -> None:
        # NOOP restarts the idle timeout, so without this a stranger could keep a connection for ever.
        deadline = self.loop.call_later(self.port.timeout_seconds, self._require_login)
        try:
            await super()._handle_client()
        finally:
            deadline.cancel()
            self._log_out()

    def _require_login(self) -> None:
        if not self._api_key:
            self.hang_up("421 4.7.0 Timed out waiting for a login.")

    async def smtp_AUTH(self, arg: str) -> None:
        mechanism, space, rest = (arg or "").partition(" ")
        # Printers and scanners log in after HELO, which aiosmtpd would refuse.
        assert self.session
        self.session.extended_smtp = True
        await super().smtp_AUTH(mechanism.upper() + space + rest)
        if self._over_quota:
            self.hang_up("421 4.7.0 Closing this connection.")
        elif self._failed_logins >= MAX_FAILED_LOGINS:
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
            owner = await self._edge.keys.owner(api_key)
        except Exception as error:
            refusal = as_refusal(error)
            if refusal.name != "unauthenticated":
                return AuthResult(success=False, handled=False, message=refusal_reply(refusal, "454 4.7.0"))
            await self._slow_down()
            return AuthResult(success=False, handled=False, message="535 5.7.8 Use a current API key as the password.")
        if owner.scope not in SENDING_SCOPES:
            reply = f"535 5.7.8 This key has scope `{owner.scope}`. Use a key of scope `send` or `full`."
            return AuthResult(success=False, handled=False, message=reply)
        self._log_out()  # STARTTLS allows a second login
        try:
            self._edge.logins.acquire(owner.account_id, 1)
        except SendyError:
            self._over_quota = True
            reply = "451 4.7.0 This account has its quota of connections. Use one that is open, or try again shortly."
            return AuthResult(success=False, handled=False, message=reply)
        self._api_key, self.account_id = api_key, owner.account_id
        return AuthResult(success=True)

    def _log_out(self) -> None:
        if self.account_id:
            self._edge.logins.release(self.account_id, 1)
        self._api_key = self.account_id = ""

    async def _slow_down(self) -> None:
        """Only failures wait, so a bad neighbour behind the same address locks nobody out."""
        address = self.client_address()
        excess = self._edge.recent_failures.excess(address)
        self._edge.recent_failures.add(address)
        self._failed_logins += 1
        FAILED_LOGINS.inc()
        log.warning("login failed", client=address)
        await asyncio.sleep(min(excess * DELAY_STEP_SECONDS, MAX_DELAY_SECONDS))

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
            owner = await self._edge.keys.owner(self._api_key)  # again, in case it has been revoked or has expired
            envelope = MimeSubmission(
                account_id=owner.account_id,
                envelope_sender=sender,
                recipients=recipients,
                request_id=request_id,
                api_key_id=owner.key_id,
                key_domains=owner.domains,
            )
            *others, last = await self._edge.forwarder.forward(envelope, content)
        except Exception as error:
            refusal = as_refusal(error)
            MESSAGES.labels(refusal.name).inc()
            log.info("refused", name=refusal.name)
            return refusal_reply(refusal)
        MESSAGES.labels("queued").inc()
        return "".join(f"250-2.0.0 Queued as {job_id}\r\n" for job_id in others) + f"250 2.0.0 Queued as {last}"
