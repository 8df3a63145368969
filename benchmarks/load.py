"""Senders that cost as little as they can, since they share the cores with what they measure."""

import asyncio
import base64
import json
import random
import time
from dataclasses import dataclass

CONNECTIONS = 50
_WORDS = "order shipped invoice receipt account thanks delivery confirm password welcome update your the has"
_chooser = random.Random(1)
TEXT = "".join(" ".join(_chooser.choices(_WORDS.split(), k=12))[:70].strip() + "\r\n" for _ in range(57))  # 4 KB


@dataclass
class Target:
    domain: str
    smtp_port: int
    http_port: int = 0
    key: str = ""
    recipient: str = "r{}@example.org"
    text: str = TEXT
    headers: str = ""  # more of them, for SMTP


class Refused(Exception):
    pass


class Smtp:
    batch = 1

    def __init__(self, target):
        self.target = target

    async def open(self):
        self.reader, self.writer = await asyncio.open_connection("127.0.0.1", self.target.smtp_port)
        await self.expect(b"220")
        self.writer.write(b"EHLO bench.test\r\n")
        await self.expect(b"250")
        if self.target.key:
            self.writer.write(b"AUTH PLAIN " + base64.b64encode(f"\0bench\0{self.target.key}".encode()) + b"\r\n")
            await self.expect(b"235")

    async def send(self, numbers):
        sender, recipient = f"hi@{self.target.domain}", self.target.recipient.format(numbers[0])
        # Not pipelined, like most clients.
        for command, code in ((f"MAIL FROM:<{sender}>", b"250"), (f"RCPT TO:<{recipient}>", b"250"), ("DATA", b"354")):
            self.writer.write(f"{command}\r\n".encode())
            await self.expect(code)
        head = f"From: Shop <{sender}>\r\nTo: {recipient}\r\nSubject: Order {numbers[0]}\r\n"
        self.writer.write(f"{head}{self.target.headers}\r\n{self.target.text}.\r\n".encode())
        await self.expect(b"250")

    async def expect(self, code):
        while (line := await self.reader.readline())[3:4] == b"-":
            pass
        if not line.startswith(code):
            raise Refused(line[:9].decode())


class Http:
    batch = 1
    path = "/v1/emails"

    def __init__(self, target):
        self.target = target
        self.common = json.dumps({"from": f"Shop <hi@{target.domain}>", "text": target.text})[:-1]

    async def open(self):
        self.reader, self.writer = await asyncio.open_connection("127.0.0.1", self.target.http_port, limit=2**22)

    async def send(self, numbers):
        to = self.target.recipient.format
        emails = ",".join(f'{self.common},"to":"{to(n)}","subject":"Order {n}"}}' for n in numbers)
        body = emails if self.batch == 1 else f"[{emails}]"
        self.writer.write(
            f"POST {self.path} HTTP/1.1\r\nHost: sendy\r\nAuthorization: Bearer {self.target.key}\r\n"
            f"Idempotency-Key: order/{numbers[0]}\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode()
        )
        head = await self.reader.readuntil(b"\r\n\r\n")
        reply = await self.reader.readexactly(int(head.partition(b"content-length: ")[2].partition(b"\r")[0]))
        if not head.startswith(b"HTTP/1.1 202"):
            raise Refused(f"{head[9:12].decode()} {json.loads(reply)['name']}")


class HttpBatch(Http):
    batch = 100
    path = "/v1/emails/batch"


async def _connected(kind, target, count):
    clients = [kind(target) for _ in range(count)]
    await asyncio.gather(*(client.open() for client in clients))
    return clients


async def flood(kind, target, numbers, connections=None):
    """Sends as fast as the replies come, and returns when the first submission began."""
    clients = await _connected(kind, target, connections or (CONNECTIONS if kind.batch == 1 else 20))
    pieces = (numbers[at : at + kind.batch] for at in range(0, len(numbers), kind.batch))

    async def work(client):
        for piece in pieces:
            await client.send(piece)
        client.writer.close()

    started = time.monotonic()
    await asyncio.gather(*map(work, clients))
    return started


async def steady(kind, target, numbers, per_second):
    """Sends on a fixed schedule. Returns when each was due and answered, so a stall counts in full."""
    idle = asyncio.Queue()
    for client in await _connected(kind, target, 20):
        idle.put_nowait(client)

    async def send(number, due):
        client = await idle.get()
        await client.send([number])
        idle.put_nowait(client)
        return due, time.monotonic()

    started, sends = time.monotonic(), []
    for index, number in enumerate(numbers):
        due = started + index / per_second
        await asyncio.sleep(due - time.monotonic())
        sends.append(asyncio.create_task(send(number, due)))
    times = await asyncio.gather(*sends)
    while not idle.empty():
        idle.get_nowait().writer.close()
    return times
