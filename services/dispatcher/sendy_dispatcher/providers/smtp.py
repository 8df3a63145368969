"""Sends through an SMTP relay, over pooled connections."""

import asyncio
import ssl
import time
from dataclasses import replace

from aiosmtplib import SMTPException

from sendy_dispatcher.providers.base import Outcome, Outgoing, accepted, provider_down, rejected, unconfirmed
from sendy_dispatcher.providers.smtp_connection import Connection, Reply
from sendy_dispatcher.providers.trouble import Stage, smtp_refusal
from sendy_dispatcher.providers.urls import ProviderUrl

COMMAND_SECONDS = 30
IDLE_SECONDS = 20  # under the time after which relays, or the firewalls before them, drop a connection
SLOWEST_BYTES_PER_SECOND = 200_000

_STAGES: tuple[tuple[Stage, int], ...] = (("MAIL", 2), ("RCPT", 2), ("DATA", 3))  # with the first digit of success


class SmtpRelay:
    def __init__(self, url: ProviderUrl, hostname: str, tls: ssl.SSLContext, timeout_seconds: float) -> None:
        self._url = url
        self._hostname = hostname
        self._tls = tls
        self._timeout_seconds = timeout_seconds
        self._command_seconds = min(COMMAND_SECONDS, timeout_seconds)
        self._idle: list[tuple[Connection, float]] = []

    async def send(self, message: Outgoing) -> Outcome:
        if connection := self._take_idle():
            outcome = await self._send_on(connection, message)
            # The relay may only have tired of this connection, which should not cost the job an attempt.
            if not outcome.connection_spent:
                return outcome
        try:
            async with asyncio.timeout(self._command_seconds):
                connection = await Connection.open(self._url, self._hostname, self._tls)
        except (SMTPException, OSError) as error:
            return provider_down(f"Could not connect and log in: {str(error) or type(error).__name__}")
        return await self._send_on(connection, message)

    async def close(self) -> None:
        while self._idle:
            self._idle.pop()[0].close(politely=True)

    def _take_idle(self) -> Connection | None:
        while self._idle and time.monotonic() - self._idle[0][1] > IDLE_SECONDS:
            self._idle.pop(0)[0].close(politely=True)
        while self._idle:
            connection, _ = self._idle.pop()
            if connection.is_open:
                return connection
        return None

    async def _send_on(self, connection: Connection, message: Outgoing) -> Outcome:
        try:
            outcome = await self._transact(connection, message)
        except BaseException:
            connection.close()
            raise
        if outcome.provider_fault:
            connection.close()
        else:
            self._idle.append((connection, time.monotonic()))
        return outcome

    async def _transact(self, connection: Connection, message: Outgoing) -> Outcome:
        needs_utf8 = not (message.recipient + message.return_address).isascii()
        if needs_utf8 and "smtputf8" not in connection.extensions:
            return rejected("The address is not ASCII, and the relay does not offer SMTPUTF8.")
        content = await message.signed(eight_bit="8bitmime" in connection.extensions)
        mail = f"MAIL FROM:<{message.return_address}>{_parameters(content, needs_utf8, connection.extensions)}\r\n"
        try:
            async with asyncio.timeout(self._command_seconds):
                refusal = await _begin(connection, mail.encode(), f"RCPT TO:<{message.recipient}>\r\n".encode())
        except TimeoutError:
            return provider_down("The relay did not answer in time, before the message was sent.")
        if refusal:
            return refusal
        try:
            async with asyncio.timeout(self._timeout_seconds + len(content) / SLOWEST_BYTES_PER_SECOND):
                replies = await connection.ask(content.replace(b"\r\n.", b"\r\n..") + b".\r\n")
        except TimeoutError:
            return unconfirmed("it timed out")
        if not replies:
            return unconfirmed("the relay hung up")
        code, text = replies[0]
        return accepted(f"{code} {text}") if code // 100 == 2 else smtp_refusal("DATA", code, text)


def _parameters(content: bytes, needs_utf8: bool, offered: set[str]) -> str:
    eight_bit = not content.isascii()
    utf8 = needs_utf8 or (eight_bit and not content[: content.find(b"\r\n\r\n")].isascii())
    wanted = {"size": f" SIZE={len(content)}", "8bitmime": " BODY=8BITMIME" * eight_bit, "smtputf8": " SMTPUTF8" * utf8}
    return "".join(parameter for extension, parameter in wanted.items() if extension in offered)


async def _begin(connection: Connection, mail: bytes, rcpt: bytes) -> Outcome | None:
    """Returns the refusal, or None once the relay is waiting for the message."""
    commands = (mail, rcpt, b"DATA\r\n")
    pipelined = "pipelining" in connection.extensions
    replies: list[Reply] = await connection.ask(*commands) if pipelined else []
    for index, (stage, success) in enumerate(_STAGES):
        if not pipelined:
            replies += await connection.ask(commands[index])
        if len(replies) <= index:
            return replace(provider_down("The relay hung up before the message was sent."), connection_spent=not index)
        code, text = replies[index]
        if code // 100 != success:
            if replies[-1].code == 354:  # RFC 2920 3.1: it may wait for a message though it refused the envelope
                connection.close()
            await connection.ask(b"RSET\r\n")
            return replace(smtp_refusal(stage, code, text), connection_spent=not index and code == 421)
    return None
