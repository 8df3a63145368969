"""An open, logged-in connection to a relay.

aiosmtplib connects, upgrades to TLS and logs in. From then on the connection is read here, because that
library drops the replies to pipelined commands (RFC 2920), and pipelining halves the round trips.
"""

import asyncio
import re
import ssl
from collections import deque
from collections.abc import Iterable
from typing import NamedTuple, cast

from aiosmtplib import SMTP

from sendy_dispatcher.providers.oauth import Tokens
from sendy_dispatcher.providers.urls import ProviderUrl

MAX_REPLY_BYTES = 64 * 1024
WRITE_BYTES = 64 * 1024

_LAST_LINE = re.compile(rb"^(\d{3})(?: [^\n]*|\r?)\n", re.MULTILINE)


class Reply(NamedTuple):
    code: int
    text: str


class Connection(asyncio.Protocol):
    def __init__(self, client: SMTP) -> None:
        self.extensions = set(client.esmtp_extensions)
        size = client.esmtp_extensions.get("size", "").strip()
        self.max_bytes = int(size) if size.isdecimal() else 0  # RFC 1870 4: 0 is no limit
        self.is_open = True
        self._transport = cast(asyncio.Transport, client.transport)
        self._transport.set_protocol(self)
        self._buffer = b""
        self._writable = asyncio.Event()
        self._writable.set()
        self._awaited: deque[asyncio.Future[Reply | None]] = deque()

    @classmethod
    async def open(cls, url: ProviderUrl, hostname: str, tls: ssl.SSLContext, tokens: Tokens | None) -> "Connection":
        client = SMTP(
            hostname=url.host,
            port=url.port,
            username=url.username or None,
            password=url.password or None,
            oauth_token_generator=tokens.get if tokens else None,
            local_hostname=hostname,
            use_tls=url.scheme == "smtps",
            start_tls=url.scheme == "smtp+starttls",  # never "if offered", which a bystander can strip
            tls_context=tls,
            timeout=None,
        )
        try:
            await client.connect()
            await client._ehlo_or_helo_if_needed()
            if not client.is_connected:
                raise ConnectionResetError("The relay hung up")
        except BaseException:
            client.close()
            raise
        return cls(client)

    async def ask(self, *commands: bytes) -> list[Reply]:
        """Writes the commands together. Has fewer replies than commands if the relay hangs up on the way."""
        loop = asyncio.get_running_loop()
        futures = [loop.create_future() for _ in commands] if self.is_open else []
        if futures:
            self._awaited += futures
            self._transport.write(b"".join(commands))
        return [reply for future in futures if (reply := await future)]

    async def send_message(self, pieces: Iterable[bytes]) -> Reply | None:
        """Writes no faster than the relay reads, so that a large message is not copied for each connection."""
        if not self.is_open:
            return None
        answer = asyncio.get_running_loop().create_future()
        self._awaited.append(answer)
        unwritten = b""
        for piece in pieces:
            if len(unwritten) >= WRITE_BYTES:
                self._transport.write(unwritten)
                unwritten = b""
                await asyncio.sleep(0)  # a quick reader would never make us wait
                await self._writable.wait()
                if answer.done():  # it hung up, or refused early, and would take the rest for commands
                    self.close()
                    break
            unwritten += piece
        else:
            self._transport.write(unwritten + b".\r\n")
        return cast(Reply | None, await answer)

    def close(self, *, politely: bool = False) -> None:
        if self.is_open and politely:
            self._transport.write(b"QUIT\r\n")
            self._transport.close()
        elif self.is_open:
            self._transport.abort()
        self.connection_lost(None)

    def data_received(self, data: bytes) -> None:
        self._buffer += data
        while self._awaited and (last := _LAST_LINE.search(self._buffer)):
            lines, self._buffer = self._buffer[: last.end()].splitlines(), self._buffer[last.end() :]
            text = b" ".join(line[4:].strip() for line in lines).decode(errors="replace")
            self._answer(Reply(int(last[1]), text))
        # An unsolicited reply, such as a 421 while idle, would be taken for the next reply.
        if (self._buffer and not self._awaited) or len(self._buffer) > MAX_REPLY_BYTES:
            self.close()

    def pause_writing(self) -> None:
        self._writable.clear()

    def resume_writing(self) -> None:
        self._writable.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self.is_open = False
        while self._awaited:
            self._answer(None)

    def _answer(self, reply: Reply | None) -> None:
        self._writable.set()  # wakes a waiting writer, which then fails
        future = self._awaited.popleft()
        if not future.done():
            future.set_result(reply)
