"""SMTP as clients really speak it, on top of aiosmtpd. Both of Sendy's SMTP ports are built on this."""

import asyncio
import io
import re
import ssl
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from aiosmtpd.smtp import SMTP, Envelope, Session

from sendy_common.errors import SendyError
from sendy_common.fairness.quotas import Quota, Turns
from sendy_common.fields.limits import LARGE_MESSAGE_BYTES
from sendy_common.mail.slicing import SLICE_BYTES, slices
from sendy_common.rpc.process import GRACE_SECONDS, Process
from sendy_common.rpc.serving import as_refusal
from sendy_common.runtime import open_files
from sendy_common.runtime.settings import split_host_port

MAX_COMMAND_BYTES = 2048
MAX_BYTES_IN_FLIGHT = 200 * 1024 * 1024
HANDSHAKE_SECONDS = 10  # until then, a connection with implicit TLS is not counted
SPARED_STRANGERS = 8  # the newest connections, which may be about to log in
STEPS_AT_ONCE = 8  # for each account, in one round of the event loop

_PATH = re.compile(r'\s*(?:<(?:@[^:>]*:)?((?:"(?:[^"\\]|\\.)*"|[^>"])*)>|([^\s<>]+))(.*)')
_KEYWORD = re.compile(r"[A-Z0-9][A-Z0-9-]*")  # RFC 5321 4.1.2
_END_OF_DATA = b"\r\n.\r\n"
_HARMLESS_PARAMETERS = {"SIZE", "BODY", "SMTPUTF8", "AUTH", "RET", "ENVID", "NOTIFY", "ORCPT"}
# RFC 5321 4.5.2. After a bare LF some clients double a dot and some do not, so only a doubled one is undone.
_STUFFED_DOT = re.compile(rb"\n\.(?:(?<=\r\n\.)|(?=\.))")
_HAS_ENHANCED_CODE = re.compile(r"\d{3}[ -][245]\.\d+\.\d+ ")
_ENHANCED_CODES = {
    "500": "5.5.2",
    "501": "5.5.4",
    "502": "5.5.1",
    "503": "5.5.1",
    "504": "5.5.4",
    "530": "5.7.0",
}


def refusal_reply(error: SendyError, code: str = "") -> str:
    return f"{code or error.kind.smtp} {error.message.encode('ascii', 'backslashreplace').decode()[:450]}"


@dataclass
class Port:
    """The limits that a process's connections share."""

    hostname: str
    max_message_bytes: int
    timeout_seconds: float
    max_connections: int
    connections: dict["Dialogue", None] = field(default_factory=dict)  # oldest first
    buffers: Quota = field(default_factory=lambda: Quota("SMTP bytes", MAX_BYTES_IN_FLIGHT, 0))
    turns: Turns = field(default_factory=lambda: Turns(STEPS_AT_ONCE))

    def __post_init__(self) -> None:
        self.max_connections = min(self.max_connections, open_files.for_callers())

    def admit(self, newcomer: "Dialogue") -> bool:
        """When full, the oldest connection that has not logged in gives way, or idle ones could shut everyone out."""
        if len(self.connections) >= self.max_connections:
            strangers = [each for each in self.connections if not (each.account_id or each.storing)]
            leaver = strangers[0] if len(strangers) > SPARED_STRANGERS else newcomer
            leaver.hang_up("421 4.3.2 Too many connections. Try again shortly.")
            if leaver is newcomer:
                return False
        self.connections[newcomer] = None
        return True

    async def listen(
        self,
        process: Process,
        address: str,
        dialogue: Callable[[], "Dialogue"],
        tls: ssl.SSLContext | None = None,
    ) -> None:
        host, port = split_host_port(address)
        server = await asyncio.get_running_loop().create_server(
            dialogue, host, port, ssl=tls, ssl_handshake_timeout=HANDSHAKE_SECONDS if tls else None, backlog=1024
        )
        process.exits.push_async_callback(self._close, server)

    async def _close(self, server: asyncio.Server) -> None:
        """A message that is being stored gets its reply first, or its sender would send it again."""
        server.close()
        deadline = asyncio.get_running_loop().time() + GRACE_SECONDS
        while self.connections and asyncio.get_running_loop().time() < deadline:
            for connection in list(self.connections):
                if not connection.storing:
                    connection.hang_up("421 4.3.2 Shutting down. Connect again.")
            await asyncio.sleep(0.05)


class Dialogue(SMTP, ABC):
    """One connection. aiosmtpd's MAIL, RCPT and DATA are replaced: they refuse long lines, bare LF and
    common parameters, and read a message a line at a time."""

    line_length_limit = SLICE_BYTES  # how much is read at once
    command_size_limit = MAX_COMMAND_BYTES  # after HELO

    def __init__(self, port: Port, **options: Any) -> None:
        super().__init__(
            _Hooks(),
            hostname=port.hostname,
            ident="ESMTP Sendy",
            data_size_limit=port.max_message_bytes,
            timeout=port.timeout_seconds,
            enable_SMTPUTF8=True,
            loop=asyncio.get_running_loop(),
            **options,
        )
        self.command_size_limits = defaultdict(lambda: MAX_COMMAND_BYTES)
        self.port = port
        self.account_id = ""  # once it has logged in
        self.storing = False
        self._bytes_counted = 0
        self._sender: str | None = None
        self._recipients: list[str] = []

    @abstractmethod
    def add_recipient(self, recipients: list[str], address: str) -> str:
        """Adds the address if it is taken, and returns the reply."""

    @abstractmethod
    async def take_message(self, sender: str, recipients: list[str], content: bytes) -> str:
        """Returns the reply, or raises `SendyError`."""

    def hang_up(self, reply: str) -> None:
        self.port.connections.pop(self, None)
        if self.transport:
            self._writer.write(reply.encode() + b"\r\n")
            self.transport.close()

    async def _handle_client(self) -> None:
        if not self.port.admit(self):
            return
        try:
            await super()._handle_client()
        except ConnectionError:
            pass
        finally:
            self.port.connections.pop(self, None)

    def _party(self) -> str:
        """Whose quota this connection uses."""
        return self.account_id or self.client_address()

    def client_address(self) -> str:
        assert self.session
        peer: Any = self.session.peer
        return str((self.session.proxy_data and self.session.proxy_data.src_addr) or (peer and peer[0]))

    def _unread(self) -> bytearray:
        return self._reader._buffer  # type: ignore[attr-defined, no-any-return]

    async def _take_turn(self) -> None:
        """Reading what has already come never yields, and one account may have hundreds of connections."""
        async with self.port.turns.of(self._party()):
            await asyncio.sleep(0)

    def _timeout_cb(self) -> None:
        self.hang_up("421 4.4.2 Timed out waiting for you.")

    def _set_post_data_state(self) -> None:
        self._sender, self._recipients = None, []
        self.envelope = self.envelope or Envelope()

    async def push(self, status: Any) -> None:
        # RFC 2034 3: every reply but the greeting, EHLO's and the prompts carries an enhanced code.
        if isinstance(status, str):
            if status[0] in "45" and not _HAS_ENHANCED_CODE.match(status):
                status = f"{status[:4]}{_ENHANCED_CODES.get(status[:3], status[0] + '.0.0')} {status[4:]}"
            elif status.startswith(("250 OK", "250 Supported", "250 Syntax", "221 ", "252 ", "220 Ready")):
                status = f"{status[:4]}2.0.0 {status[4:]}"
            status = status.encode(errors="replace")
        self._writer.write(status + b"\r\n")
        await self._writer.drain()
        if self._unread():
            await self._take_turn()

    async def handle_exception(self, error: Exception) -> str:
        self._set_post_data_state()
        if isinstance(error, OSError | EOFError) or isinstance(error.__cause__, OSError):
            return "421 4.4.2 The connection broke."
        return refusal_reply(as_refusal(error))

    async def smtp_MAIL(self, arg: str | None) -> None:
        if await self.check_helo_needed() or await self.check_auth_needed("MAIL"):
            return
        path = _read_path("FROM:", arg)
        if self._sender is not None:
            await self.push("503 5.5.1 A message is already begun. Send RSET first.")
        elif isinstance(path, str):
            await self.push(path)
        elif (size := path[1].get("SIZE", "")).isdecimal() and int(size) > self.port.max_message_bytes:
            await self.push(refusal_reply(self._too_large()))
        else:
            self._sender = path[0]
            await self.push(b"250 2.1.0 OK")

    async def smtp_RCPT(self, arg: str | None) -> None:
        if await self.check_helo_needed() or await self.check_auth_needed("RCPT"):
            return
        await self._take_turn()  # an international domain can take milliseconds to check
        path = _read_path("TO:", arg)
        if self._sender is None:
            await self.push("503 5.5.1 Send MAIL first.")
        else:
            await self.push(path if isinstance(path, str) else self.add_recipient(self._recipients, path[0]))

    async def smtp_DATA(self, arg: str | None) -> None:
        if await self.check_helo_needed() or await self.check_auth_needed("DATA"):
            return
        sender, recipients = self._sender, self._recipients
        if sender is None or not recipients:
            await self.push("503 5.5.1 Send MAIL and a good RCPT first.")
            return
        await self.push(b"354 End the message with <CR><LF>.<CR><LF>")
        self._set_post_data_state()
        try:
            content = await self._unstuffed(await self._read_data())
            self.storing = True
            self._reset_timeout(max(self.port.timeout_seconds, 60))  # the wait is ours now, not the client's
            await self.push(await self.take_message(sender, recipients, content))
        finally:
            self.storing = False
            self._release()
        self._reset_timeout()

    async def _read_data(self) -> bytes:
        """Only CRLF, dot, CRLF ends a message. Any looser reading would allow SMTP smuggling."""
        self._unread()[:0] = b"\r\n"  # DATA's own, which a dot may follow at once
        data, size, refusal, ended = io.BytesIO(), 0, None, False
        while not ended:
            try:
                chunk, ended = await self._reader.readuntil(_END_OF_DATA), True
            except asyncio.LimitOverrunError as overrun:
                await self._take_turn()
                chunk = await self._reader.readexactly(overrun.consumed)
            if refusal:
                continue
            if size // LARGE_MESSAGE_BYTES != (size + len(chunk)) // LARGE_MESSAGE_BYTES:
                self._reset_timeout()
            size += len(chunk)
            try:
                self._count(size - len(_END_OF_DATA))
                data.write(chunk)
            except SendyError as error:
                refusal = error.with_traceback(None)
                data.close()
                self._release()
        if refusal:
            raise refusal
        return data.getvalue()

    async def _unstuffed(self, data: bytes) -> bytes:
        # After a last line that ends in a bare LF, the CRLF before the dot is the client's, not the message's.
        end = len(data) - (5 if data[-6:-5] == b"\n" and data[-7:-5] != b"\r\n" else 3)
        content, before = io.BytesIO(), data[:2]
        for piece in slices(data, 2, end):
            if content.tell():
                await self._take_turn()
            lines = before + piece
            content.write(memoryview(_STUFFED_DOT.sub(b"\n", lines))[2:])
            before = lines[-2:]
        return content.getvalue()

    def _count(self, size: int) -> None:
        """A small message needs no quota: the limit on connections bounds those."""
        if size > self.port.max_message_bytes:
            raise self._too_large()
        if size > max(LARGE_MESSAGE_BYTES, self._bytes_counted):
            self.port.buffers.acquire(self._party(), size - self._bytes_counted)
            self._bytes_counted = size

    def _release(self) -> None:
        if self._bytes_counted:
            self.port.buffers.release(self._party(), self._bytes_counted)
            self._bytes_counted = 0

    def _too_large(self) -> SendyError:
        megabytes = self.port.max_message_bytes // 1024**2
        return SendyError("message_too_large", f"The message is over {megabytes} MB. Make it smaller.")


class _Hooks:
    async def handle_EHLO(
        self, server: SMTP, session: Session, envelope: Envelope, hostname: str, lines: list[str]
    ) -> list[str]:
        session.host_name = hostname
        offered = [line for line in lines[:-1] if line.strip() != "250-AUTH"]
        return ["\r\n".join([*offered, "250-PIPELINING", "250 ENHANCEDSTATUSCODES"])]

    async def handle_PROXY(self, *_: object) -> bool:
        return True


def _read_path(keyword: str, arg: str | None) -> tuple[str, dict[str, str]] | str:
    """The address and its parameters, or the reply that refuses them."""
    match = _PATH.fullmatch(arg, len(keyword)) if arg and arg.upper().startswith(keyword) else None
    malformed = (
        f"501 5.1.{3 if keyword == 'TO:' else 7} Write it as {keyword}<ada@example.org>: "
        "one address with no name, in ASCII or UTF-8."
    )
    if not match or not match[0].isprintable():
        return malformed
    parameters = {name: value for name, _, value in (word.partition("=") for word in match[3].upper().split())}
    if not _HARMLESS_PARAMETERS.issuperset(parameters):
        # What looks like a parameter may be the rest of a name, or a second address.
        is_path = match[1] is not None or "@" in match[2]
        is_well_formed = is_path and all(map(_KEYWORD.fullmatch, parameters))
        return "555 5.5.4 A parameter is not supported." if is_well_formed else malformed
    return (match[1] or match[2] or "").strip(), parameters
