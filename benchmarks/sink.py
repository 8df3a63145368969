"""The loopback relay at which every benchmark ends. It runs in a process of its own, and notes when each
numbered recipient's message arrives. It is also a webhook endpoint."""

import asyncio
import multiprocessing
import re
import socket
import time
from contextlib import suppress

import uvloop

from tests.support.abuses import HANG, relay_reply

CAPACITY = 4_000_000
_NUMBER = re.compile(rb"<r(\d+)@")
_LENGTH = re.compile(rb"content-length: *(\d+)", re.IGNORECASE)
_ADDRESS = re.compile(rb"<(.*?)>")


class Sink:
    def __init__(self):
        context = multiprocessing.get_context("fork")
        self.arrivals = context.RawArray("d", CAPACITY)  # by recipient number, on the monotonic clock
        self.counts = context.RawArray("q", 3)  # distinct recipients, repeats, signed messages
        self.delay_seconds = context.RawValue("d", 0)
        self.hanging = context.RawValue("b", False)  # while true, connections that it hangs on stay open
        self._socket = socket.create_server(("127.0.0.1", 0), backlog=1024)
        self.port = self._socket.getsockname()[1]
        self.posts = context.RawValue("q", 0)
        self._hook_socket = socket.create_server(("127.0.0.1", 0))
        self.hook_url = f"http://127.0.0.1:{self._hook_socket.getsockname()[1]}/hooks"
        self.process = context.Process(target=lambda: uvloop.run(self._serve()), daemon=True)
        self._next_number = 0

    def __enter__(self):
        self.process.start()
        return self

    def __exit__(self, *_):
        self.process.kill()

    def take_numbers(self, count):
        self._next_number += count
        return range(self._next_number - count, self._next_number)

    def wait_for(self, numbers, seconds=600):
        """Returns when the last of them arrived."""
        self.wait_until_arrived(numbers, seconds)
        return max(self.arrivals[numbers.start : numbers.stop])

    def wait_until_arrived(self, numbers, seconds):
        deadline = time.monotonic() + seconds
        for number in reversed(numbers):
            while not self.arrivals[number]:
                if time.monotonic() > deadline:
                    raise TimeoutError(f"Message {number} never reached the sink")
                time.sleep(0.05)

    async def _serve(self):
        server = await asyncio.get_running_loop().create_server(lambda: _Session(self), sock=self._socket, backlog=1024)
        async with await asyncio.start_server(self._take_posts, sock=self._hook_socket):
            await server.serve_forever()

    async def _take_posts(self, reader, writer):
        with suppress(asyncio.IncompleteReadError, ConnectionError):
            while head := await reader.readuntil(b"\r\n\r\n"):
                await reader.readexactly(int(_LENGTH.search(head)[1]))
                self.posts.value += 1
                writer.write(b"HTTP/1.1 204 No Content\r\n\r\n")
        writer.close()


class _Session(asyncio.Protocol):
    def __init__(self, sink):
        self.sink = sink
        self.buffer = bytearray()
        self.in_data = False
        self.refusal = None
        self.number = None

    def connection_made(self, transport):
        self.transport = transport
        transport.write(b"220 sink\r\n")

    def data_received(self, data):
        unsearched = max(0, len(self.buffer) - 4)
        self.buffer += data
        replies = []
        while (end := self.buffer.find(terminator := b"\r\n.\r\n" if self.in_data else b"\r\n", unsearched)) >= 0:
            text, self.buffer, unsearched = bytes(self.buffer[:end]), self.buffer[end + len(terminator) :], 0
            replies.append(self.take_message(text) if self.in_data else self.take_command(text))
        self.transport.write(b"".join(replies))

    def take_command(self, line):
        verb = line[:4].upper()
        if verb == b"RCPT":
            numbered = _NUMBER.search(line)
            self.number = numbered and int(numbered[1])
            self.refusal = None if numbered else relay_reply(_ADDRESS.search(line)[1].decode())
        if self.refusal == HANG:
            self.hang()
            return b""
        if self.refusal and verb in (b"RCPT", b"DATA"):
            return self.refusal.encode() + b"\r\n" if verb == b"RCPT" else b"554 No valid recipients\r\n"
        self.in_data = verb == b"DATA"
        special = {
            b"EHLO": b"250-sink\r\n250-PIPELINING\r\n250 8BITMIME\r\n",
            b"DATA": b"354 Go\r\n",
            b"QUIT": b"221 Bye\r\n",
        }
        return special.get(verb, b"250 OK\r\n")

    def hang(self):
        if self.sink.hanging.value:
            asyncio.get_running_loop().call_later(0.2, self.hang)
        else:
            self.transport.close()

    def take_message(self, content):
        self.in_data = False
        self.sink.counts[2] += b"DKIM-Signature:" in content
        if delay := self.sink.delay_seconds.value:
            asyncio.get_running_loop().call_later(delay, lambda: self.transport.write(self.confirm()))
            return b""
        return self.confirm()

    def confirm(self):
        if self.number is not None:
            self.sink.counts[bool(self.sink.arrivals[self.number])] += 1
            self.sink.arrivals[self.number] = time.monotonic()
        return b"250 Stored\r\n"
