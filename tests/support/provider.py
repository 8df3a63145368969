"""An SMTP relay that does what a test tells it. It shares no code with Sendy."""

import asyncio
import base64
import email
import email.policy
import re
import threading
from collections import defaultdict, deque
from dataclasses import dataclass, field

from tests.support.waiting import eventually


@dataclass
class Step:
    """How to treat one attempt. A reply of None hangs up in its place."""

    rcpt: str | None = "250 2.1.5 OK"
    data: str | None = "250 2.0.0 Stored"
    hold: threading.Event | None = None  # the final reply waits for it
    hold_seconds: float = 0
    hold_rcpt: threading.Event | None = None  # the reply to RCPT waits for it


@dataclass
class Received:
    sender: str
    recipient: str
    options: str
    content: bytes = field(repr=False)
    connection: int
    confirmed: bool

    @property
    def message(self):
        return email.message_from_bytes(self.content, policy=email.policy.default)


async def _until(event):
    while event and not event.is_set():
        await asyncio.sleep(0.02)


class Provider:
    def __init__(self, *, tls=None, implicit_tls=False, password=None, host="127.0.0.1", port=0):
        self.extensions = ["8BITMIME", "SMTPUTF8", "PIPELINING"]
        self.password = password
        self.tokens = None  # if a set, it takes XOAUTH2 with these pairs of user and token, and no password
        self.max_bytes = None  # what it offers as SIZE
        self.name = "provider.test"
        self.host = host
        self.port = port
        self.up = True  # when false, it greets with 421 and drops open connections
        self.default_step = lambda: Step()
        self.connections = 0
        self.hanging = 0  # connections that wait for a `hold_rcpt`
        self.greeted_as = set()
        self.stored = defaultdict(list)  # by recipient: every message that was not refused
        self._scripts = defaultdict(deque)
        self._open = set()
        self._tls = tls
        self._implicit_tls = implicit_tls

    def __enter__(self):
        self._loop = asyncio.new_event_loop()
        listen = asyncio.start_server(
            self._serve, self.host, self.port, ssl=self._tls if self._implicit_tls else None, limit=2**27
        )
        self._server = self._loop.run_until_complete(listen)
        self.port = self._server.sockets[0].getsockname()[1]
        self.url = f"smtp://{self.host}:{self.port}"
        threading.Thread(target=self._loop.run_forever, daemon=True).start()
        return self

    def __exit__(self, *_):
        self._loop.call_soon_threadsafe(self._server.close)

    def script(self, recipient, *steps):
        self._scripts[recipient].extend(steps)
        return recipient

    def drop_connections(self):
        self._loop.call_soon_threadsafe(lambda: [writer.transport.abort() for writer in self._open])
        eventually(lambda: not self._open)

    def wait_for(self, recipient, copies=1, seconds=30):
        """Returns the last copy."""
        eventually(lambda: len(self.stored[recipient]) >= copies, seconds)
        return self.stored[recipient][-1]

    async def _serve(self, reader, writer):
        self.connections += 1
        self._open.add(writer)
        try:
            await self._converse(reader, writer, self.connections)
        except (OSError, asyncio.IncompleteReadError):
            pass
        finally:
            self._open.remove(writer)
            writer.close()

    async def _converse(self, reader, writer, connection):
        secure, logged_in = self._implicit_tls, self.password is None and self.tokens is None
        reply = f"220 {self.name}" if self.up else "421 4.3.2 Down for now"
        while reply is not None:
            writer.write(reply.encode() + b"\r\n")
            line = (await reader.readuntil(b"\r\n")).decode().strip()
            verb = line.partition(" ")[0].upper()
            if not self.up or verb == "QUIT":
                return
            if verb == "EHLO":
                self.greeted_as.add(line.split()[1])
                offered = [
                    *self.extensions,
                    f"AUTH {'PLAIN' if self.tokens is None else 'XOAUTH2'}",
                    *(["STARTTLS"] if self._tls and not secure else []),
                ]
                reply = "".join(f"250-{each}\r\n" for each in (self.name, *offered))
                reply += f"250 SIZE {self.max_bytes or ''}".strip()
            elif verb == "STARTTLS":
                writer.write(b"220 2.0.0 Go on\r\n")
                await writer.start_tls(self._tls)
                await reader.readuntil(b"\r\n")
                secure = True
                reply = "".join(f"250-{each}\r\n" for each in ("provider.test", *self.extensions)) + "250 AUTH PLAIN"
            elif verb == "AUTH" and self.tokens is not None:
                given = re.fullmatch("user=(.+)\1auth=Bearer (.+)\1\1", base64.b64decode(line.split()[2]).decode())
                logged_in = given.groups() in self.tokens
                reply = "235 2.7.0 Welcome" if logged_in else "535 5.7.3 Authentication unsuccessful"
            elif verb == "AUTH":
                logged_in = base64.b64decode(line.split()[2]).split(b"\0")[2].decode() == self.password
                reply = "235 2.7.0 Welcome" if logged_in else "535 5.7.8 Wrong password"
            elif verb == "MAIL":
                sender, options = re.fullmatch(r"MAIL FROM:<(.*)>(.*)", line).groups()
                reply = "250 2.1.0 OK" if logged_in else "530 5.7.0 Authentication required"
            elif verb == "RCPT":
                recipient = re.fullmatch(r"RCPT TO:<(.*)>.*", line)[1]
                step = self._scripts[recipient].popleft() if self._scripts.get(recipient) else self.default_step()
                self.hanging += 1
                await _until(step.hold_rcpt)
                self.hanging -= 1
                reply = step.rcpt if logged_in else "503 5.5.1 No sender"
                addressed = bool(reply and reply.startswith("2"))
            elif verb == "DATA" and not addressed:
                reply = "554 5.5.1 No valid recipients"
            elif verb == "DATA":
                writer.write(b"354 Go on\r\n")
                content = (await reader.readuntil(b"\r\n.\r\n"))[:-3].replace(b"\r\n.", b"\r\n")
                if step.data is None or step.data.startswith("2"):
                    self.stored[recipient].append(
                        Received(sender, recipient, options, content, connection, bool(step.data))
                    )
                await asyncio.sleep(step.hold_seconds)
                await _until(step.hold)
                reply = step.data
            else:
                reply = "250 2.0.0 OK"
