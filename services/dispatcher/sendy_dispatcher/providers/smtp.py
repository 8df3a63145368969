"""Sends through an SMTP relay, over pooled connections."""

import asyncio
import ssl
import time
from contextlib import suppress

from aiosmtplib import SMTP, SMTPException, SMTPResponse

from sendy_dispatcher.providers.base import Outcome, Outgoing, accepted, provider_down, rejected, unconfirmed
from sendy_dispatcher.providers.trouble import Stage, smtp_refusal
from sendy_dispatcher.providers.urls import ProviderUrl

COMMAND_SECONDS = 30
IDLE_SECONDS = 20  # under the time after which relays, or the firewalls before them, drop a connection
SLOWEST_BYTES_PER_SECOND = 200_000

_BROKEN = (SMTPException, OSError)


class SmtpRelay:
    def __init__(self, url: ProviderUrl, hostname: str, tls: ssl.SSLContext, timeout_seconds: float) -> None:
        self._url = url
        self._hostname = hostname
        self._tls = tls
        self._timeout_seconds = timeout_seconds
        self._command_seconds = min(COMMAND_SECONDS, timeout_seconds)
        self._idle: list[tuple[SMTP, float]] = []

    async def send(self, message: Outgoing) -> Outcome:
        if client := self._take_idle():
            outcome = await self._send_on(client, message)
            # The relay may only have tired of this connection, which should not cost the job an attempt.
            if client.is_connected or not outcome.try_next:
                return outcome
        try:
            client = await self._connect()
        except _BROKEN as error:
            return provider_down(f"Could not connect and log in: {_describe(error)}")
        return await self._send_on(client, message)

    async def close(self) -> None:
        while self._idle:
            _quit(self._idle.pop()[0])

    def _take_idle(self) -> SMTP | None:
        while self._idle and time.monotonic() - self._idle[0][1] > IDLE_SECONDS:
            _quit(self._idle.pop(0)[0])
        while self._idle:
            client, _ = self._idle.pop()
            if client.is_connected:
                return client
        return None

    async def _connect(self) -> SMTP:
        url = self._url
        client = SMTP(
            hostname=url.host,
            port=url.port,
            username=url.username or None,
            password=url.password or None,
            local_hostname=self._hostname,
            use_tls=url.scheme == "smtps",
            start_tls=url.scheme == "smtp+starttls",  # never "if offered", which a bystander can strip
            tls_context=self._tls,
            timeout=None,
        )
        try:
            async with asyncio.timeout(self._command_seconds):
                await client.connect()
                await client._ehlo_or_helo_if_needed()
        except BaseException:
            client.close()
            raise
        return client

    async def _send_on(self, client: SMTP, message: Outgoing) -> Outcome:
        reusable = False
        try:
            outcome = await self._transact(client, message)
            reusable = client.is_connected
            return outcome
        finally:
            if reusable:
                self._idle.append((client, time.monotonic()))
            else:
                client.close()

    async def _transact(self, client: SMTP, message: Outgoing) -> Outcome:
        has_utf8, has_8bit = client.supports_extension("smtputf8"), client.supports_extension("8bitmime")
        needs_utf8 = not (message.recipient + message.return_address).isascii()
        if needs_utf8 and not has_utf8:
            return rejected("The address is not ASCII, and the relay does not offer SMTPUTF8.")
        content = await message.signed(eight_bit=has_8bit)
        options = f" SIZE={len(content)}" if client.supports_extension("size") else ""
        if not content.isascii():
            options += " BODY=8BITMIME" if has_8bit else ""
            needs_utf8 |= has_utf8 and not content[: content.find(b"\r\n\r\n")].isascii()
        options += " SMTPUTF8" if needs_utf8 else ""

        commands: tuple[tuple[Stage, str, range], ...] = (
            ("MAIL", f"MAIL FROM:<{message.return_address}>{options}", range(250, 260)),
            ("RCPT", f"RCPT TO:<{message.recipient}>", range(250, 260)),
            ("DATA", "DATA", range(354, 355)),
        )
        refusal = None
        try:
            async with asyncio.timeout(self._command_seconds):
                for stage, command, good in commands:
                    reply = await client.execute_command(command.encode())
                    if reply.code not in good:
                        refusal = (stage, reply)
                        break
        except _BROKEN as error:
            client.close()
            return provider_down(f"The connection failed before the message was sent: {_describe(error)}")
        if refusal:
            return await self._refused(client, *refusal)
        return await self._write_message(client, content)

    async def _write_message(self, client: SMTP, content: bytes) -> Outcome:
        try:
            if client.protocol is None:
                raise ConnectionResetError
            async with asyncio.timeout(self._timeout_seconds + len(content) / SLOWEST_BYTES_PER_SECOND):
                # Line ends are already CRLF, so the library's two slow passes over the message are spared.
                client.protocol.write(content.replace(b"\r\n.", b"\r\n..") + b".\r\n")
                reply = await client.protocol.read_response()
        except _BROKEN as error:
            client.close()
            return unconfirmed(_describe(error))
        if 200 <= reply.code < 300:
            return accepted(f"{reply.code} {reply.message}")
        return await self._refused(client, "DATA", reply)

    async def _refused(self, client: SMTP, stage: Stage, reply: SMTPResponse) -> Outcome:
        outcome = smtp_refusal(stage, reply.code, reply.message)
        try:
            if outcome.provider_fault:
                _quit(client)
            else:
                await client.rset(timeout=self._command_seconds)
        except _BROKEN:
            client.close()
        return outcome


def _quit(client: SMTP) -> None:
    with suppress(SMTPException):
        if client.protocol:
            client.protocol.write(b"QUIT\r\n")
    client.close()


def _describe(error: Exception) -> str:
    return "it timed out" if isinstance(error, TimeoutError) else str(error) or type(error).__name__
