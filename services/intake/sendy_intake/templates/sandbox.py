"""Runs templates in worker processes, so that one which runs away costs intake neither time nor memory.

An account has one worker at a time. Its tasks go there in rounds, which makes a flood cheap.
"""

import asyncio
import contextvars
import os
import signal
import socket
import subprocess
import sys
import time
from collections import deque
from collections.abc import Coroutine
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any, Self

import msgspec
from prometheus_client import Counter, Histogram

from sendy_common.errors import SendyError, invalid, unavailable
from sendy_common.runtime.logs import log
from sendy_intake.templates.tasks import LENGTH, Answer, Check, Task, cpu_seconds, framed

WORKERS = 4
ROUND_TASKS = 100
ROUND_SIZE = 1024 * 1024
MAX_WAIT_SECONDS = 5  # well within the life of a claim
SILENCE_SECONDS = 20  # a worker that is silent for so long is frozen, or starved of CPU

TASKS = Counter("sendy_template_tasks", "Requests whose templates were checked or rendered.", ["result"])
SECONDS = Histogram(
    "sendy_template_seconds",
    "Time to check or render a request's templates, with the wait for a worker.",
    buckets=(0.001, 0.005, 0.025, 0.1, 0.5, 2),
)

_ANSWER = msgspec.msgpack.Decoder(Answer)
_LOST = (OSError, asyncio.IncompleteReadError)  # TimeoutError is an OSError


@dataclass(slots=True)
class _Waiting:
    task: Task
    since: float
    result: asyncio.Future[Answer | SendyError]

    def end(self, label: str, result: Answer | SendyError) -> None:
        TASKS.labels(label).inc()
        SECONDS.observe(time.monotonic() - self.since)
        if not self.result.done():
            self.result.set_result(result)


class Sandbox:
    def __init__(self) -> None:
        self._room = asyncio.Semaphore(WORKERS)
        self._idle: list[_Worker] = []  # started when first needed
        self._has_spare = False
        self._queues: dict[str, deque[_Waiting]] = {}
        self._running: set[asyncio.Task[None]] = set()

    async def run(self, account_id: str, task: Task) -> Answer:
        if account_id not in self._queues:
            self._queues[account_id] = deque()
            self._start(self._drain(account_id))
        waiting = _Waiting(task, time.monotonic(), asyncio.get_running_loop().create_future())
        self._queues[account_id].append(waiting)
        if isinstance(result := await waiting.result, SendyError):
            raise result
        return result

    async def close(self) -> None:
        for running in self._running:
            running.cancel()
        await asyncio.gather(*self._running, return_exceptions=True)
        while self._idle:
            await self._idle.pop().stop()

    def _start(self, work: Coroutine[Any, Any, None]) -> None:
        running = asyncio.create_task(work, context=contextvars.Context())  # it belongs to no one request
        self._running.add(running)
        running.add_done_callback(self._running.discard)

    async def _drain(self, account_id: str) -> None:
        queue = self._queues[account_id]
        try:
            while queue:
                async with self._room:
                    await self._round(queue)
                while queue and queue[0].since < time.monotonic() - MAX_WAIT_SECONDS:
                    queue.popleft().end("busy", unavailable("This account's other templates are taking too long"))
        except _LOST as error:
            log.error("a template worker failed", cause=repr(error))
        finally:
            del self._queues[account_id]
            for waiting in queue:
                waiting.end("failed", unavailable("Templates cannot be rendered just now"))

    async def _round(self, queue: deque[_Waiting]) -> None:
        worker = await self._take_worker()
        answers: list[Answer] = []
        try:
            try:
                worker.writer.write(framed(_next_round(queue)))
                async with asyncio.timeout(SILENCE_SECONDS):
                    while not (answers and answers[-1].ends_round):
                        answers.append(await worker.read())
            finally:
                # All at once, so that their next step is one batch too.
                for answer in answers:
                    if answer.refusal:
                        queue.popleft().end("refused", invalid(answer.refusal))
                    else:
                        queue.popleft().end("done", answer)
        except BaseException as error:
            if await worker.stop() != -signal.SIGPROF or not isinstance(error, _LOST):
                raise
            runaway = queue.popleft()
            runaway.end("runaway", _too_slow(runaway.task))
            worker = await _Worker.start()  # in this account's turn, so that no other waits for it
        self._idle.append(worker)

    async def _take_worker(self) -> "_Worker":
        while self._idle:
            if (worker := self._idle.pop()).process.poll() is None:
                return worker
            await worker.stop()
        worker = await _Worker.start()
        if not self._has_spare:
            self._has_spare = True
            self._start(self._add_spare())
        return worker

    async def _add_spare(self) -> None:
        """A worker takes half a second to start, which others should not wait for when a template runs away."""
        with suppress(*_LOST):
            async with self._room:
                self._idle.append(await _Worker.start())


def _next_round(queue: deque[_Waiting]) -> list[msgspec.Raw]:
    tasks, size = [], 0
    for waiting in islice(queue, ROUND_TASKS):
        tasks.append(msgspec.Raw(msgspec.msgpack.encode(waiting.task)))
        if (size := size + len(tasks[-1])) > ROUND_SIZE:
            break
    return tasks


def _too_slow(task: Task) -> SendyError:
    if isinstance(task, Check):
        return invalid(f"The template takes over {cpu_seconds(task):g} s to parse. Close its tags, or use fewer.")
    return invalid(f"`template` takes over {cpu_seconds(task):g} s to render. Make its loops and values smaller.")


@dataclass
class _Worker:
    process: subprocess.Popen[bytes]
    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter

    @classmethod
    async def start(cls) -> Self:
        ours, theirs = socket.socketpair()
        # It needs none of Sendy's secrets. In a session of its own, it outlasts Ctrl-C until intake has finished.
        environment = {name: value for name, value in os.environ.items() if name.startswith(("PYTHON", "LD_"))}
        environment["TZ"] = "UTC"
        with theirs:
            command = [sys.executable, "-P", "-m", "sendy_intake.templates.worker"]
            process = subprocess.Popen(command, stdin=theirs.fileno(), env=environment, start_new_session=True)
        worker = cls(process, *await asyncio.open_unix_connection(sock=ours, limit=ROUND_SIZE))
        try:
            async with asyncio.timeout(SILENCE_SECONDS):
                await worker.read()
        except BaseException:
            await worker.stop()
            raise
        return worker

    async def stop(self) -> int:
        """Returns its exit code."""
        self.process.kill()
        self.writer.close()
        return await asyncio.to_thread(self.process.wait)

    async def read(self) -> Answer:
        [length] = LENGTH.unpack(await self.reader.readexactly(LENGTH.size))
        return _ANSWER.decode(await self.reader.readexactly(length))
