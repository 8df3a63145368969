"""Sends through an SMTP relay, over pooled connections."""

import asyncio
import ssl
import time
from dataclasses import replace
from itertools import chain

from aiosmtplib import SMTPAuthenticationError, SMTPException

from sendy_common.fields.limits import MAX_MESSAGE_BYTES
from sendy_common.mail.transport import dot_stuffed
from sendy_dispatcher.providers.base import (
    About,
    CheckFailed,
    Outcome,
    Outgoing,
    accepted,
    cannot_carry,
    deferred,
    provider_down,
    unconfirmed,
)
from sendy_dispatcher.providers.oauth import Tokens
from sendy_dispatcher.providers.smtp_connection import Connection, Reply
from sendy_dispatcher.providers.trouble import Stage, smtp_refusal
from sendy_dispatcher.providers.urls import ProviderUrl

COMMAND_SECONDS = 30
IDLE_SECONDS = 20  # under the time after which relays, or the firewalls before them, drop a connection
SLOWEST_BYTES_PER_SECOND = 200_000

_STAGES: tuple[tuple[Stage, int], ...] = (("MAIL", 2), ("RCPT", 2), ("DATA", 3))  # with the first digit of success


def longest_send_seconds(timeout_seconds: float) -> float:
    """A spent connection, a new one and its envelope, then the largest message at twice its size."""
    return 3 * COMMAND_SECONDS + timeout_seconds + 2 * MAX_MESSAGE_BYTES / SLOWEST_BYTES_PER_SECOND


class SmtpRelay:
    def __init__(
        self, url: ProviderUrl, hostname: str, tls: ssl.SSLContext, timeout_seconds: float, tokens: Tokens | None
    ) -> None:
        self._url = url
        self._tokens = tokens
        self._kind = url.make_kind()
        self._hostname = hostname
        self._tls = tls
        self._timeout_seconds = timeout_seconds
        self._command_seconds = min(COMMAND_SECONDS, timeout_seconds)
        self._idle: list[tuple[Connection, float]] = []

    async def send(self, outgoing: Outgoing) -> Outcome:
        if connection := self._take_idle():
            outcome = await self._send_on(connection, outgoing)
            # The relay may only have tired of this connection, which should not cost the job an attempt.
            if not outcome.connection_spent:
                return outcome
        try:
            connection = await self._connect()
        except CheckFailed as error:
            return provider_down(str(error), unreachable=True)
        return await self._send_on(connection, outgoing)

    async def check(self) -> str:
        connection = await self._connect()
        connection.close(politely=True)
        security = "in the clear" if self._url.scheme == "smtp" else "over TLS"
        login = "logged in" if self._url.username else "no login given"
        offered = ", ".join(sorted(connection.extensions)).upper() or "no extensions"
        return f"Connected {security}, {login}. It offers {offered}."

    async def probe(self) -> None:
        (await self._connect()).close(politely=True)

    async def close(self) -> None:
        while self._idle:
            self._idle.pop()[0].close(politely=True)

    async def _connect(self) -> Connection:
        try:
            async with asyncio.timeout(self._command_seconds):
                return await Connection.open(self._url, self._hostname, self._tls, self._tokens)
        except (SMTPException, OSError, UnicodeError) as error:
            if self._tokens and isinstance(error, SMTPAuthenticationError):
                self._tokens.forget()
            raise CheckFailed(f"Could not connect and log in: {str(error) or type(error).__name__}") from error

    def _take_idle(self) -> Connection | None:
        while self._idle and time.monotonic() - self._idle[0][1] > IDLE_SECONDS:
            self._idle.pop(0)[0].close(politely=True)
        while self._idle:
            connection, _ = self._idle.pop()
            if connection.is_open:
                return connection
        return None

    async def _send_on(self, connection: Connection, outgoing: Outgoing) -> Outcome:
        try:
            outcome = await self._transact(connection, outgoing)
        except BaseException:
            connection.close()
            raise
        if outcome.about is About.PROVIDER:
            connection.close()
        elif connection.is_open:
            self._idle.append((connection, time.monotonic()))
        return outcome

    async def _transact(self, connection: Connection, outgoing: Outgoing) -> Outcome:
        recipient, offered = outgoing.job.recipient, connection.extensions
        sender = (not self._url.keeps_return_path and outgoing.bounce_address) or outgoing.job.envelope_sender
        needs_utf8 = not (recipient + sender).isascii()
        if needs_utf8 and "smtputf8" not in offered:
            return cannot_carry("The address is not ASCII, and the relay does not offer SMTPUTF8.")
        headers, form = await outgoing.signed(self._kind, eight_bit="8bitmime" in offered)
        if form.flaw:
            return cannot_carry(form.flaw)
        size = len(headers) + len(form.content)
        most = min(filter(None, (connection.max_bytes, self._kind.max_bytes)), default=size)
        if size > most:
            return cannot_carry(f"The message is too large: it has {size} bytes, and the relay takes {most}.")
        wanted = {
            "size": f" SIZE={size}",
            "8bitmime": " BODY=8BITMIME" * form.has_8bit,
            "smtputf8": " SMTPUTF8" * (needs_utf8 or form.has_8bit_headers),
        }
        parameters = "".join(parameter for extension, parameter in wanted.items() if extension in offered)
        options = self._kind.envelope_options(outgoing.mark, sender, offered)
        mail, rcpt = f"MAIL FROM:<{sender}>{parameters}{options.mail}", f"RCPT TO:<{recipient}>{options.rcpt}"
        if refusal := await self._begin(connection, mail, rcpt, recipient):
            return refusal
        try:
            async with asyncio.timeout(self._timeout_seconds + size / SLOWEST_BYTES_PER_SECOND):
                reply = await connection.send_message(chain([headers], dot_stuffed(form.content)))
        except TimeoutError:
            connection.close()
            return unconfirmed("it timed out")
        if reply is None:
            return unconfirmed("the relay hung up")
        if reply.code // 100 == 2:
            return accepted(f"{reply.code} {reply.text}")
        return self._refusal(connection, "DATA", reply, recipient)

    async def _begin(self, connection: Connection, mail: str, rcpt: str, recipient: str) -> Outcome | None:
        """Returns the refusal, or None once the relay is waiting for the message.

        Silence here may be about one address, so it does not count against the relay. One that is frozen or gone
        fails the next greeting, which does."""
        commands = [f"{command}\r\n".encode() for command in (mail, rcpt, "DATA")]
        pipelined = "pipelining" in connection.extensions
        refusal = None
        try:
            async with asyncio.timeout(self._command_seconds):
                replies = await connection.ask(*commands) if pipelined else []
                for index, (stage, success) in enumerate(_STAGES):
                    if not pipelined:
                        replies += await connection.ask(commands[index])
                    if len(replies) <= index:
                        return replace(_cut_short("hung up"), connection_spent=not index)
                    if replies[index].code // 100 != success:
                        refusal = self._refusal(connection, stage, replies[index], recipient)
                        if replies[-1].code == 354:  # RFC 2920 3.1: it may wait for a message though it refused
                            connection.close()
                        await connection.ask(b"RSET\r\n")
                        break
        except TimeoutError:
            connection.close()
            return refusal or _cut_short("did not answer in time")
        return refusal

    def _refusal(self, connection: Connection, stage: Stage, reply: Reply, recipient: str) -> Outcome:
        outcome = smtp_refusal(stage, reply.code, reply.text, recipient, self._kind)
        if reply.code != 421:
            return outcome
        connection.close()  # RFC 5321 3.8: the relay is closing it
        return replace(outcome, connection_spent=stage == "MAIL")


def _cut_short(how: str) -> Outcome:
    return deferred(f"The relay {how}, before the message was sent.", about=About.UNCLEAR, try_next=True)
