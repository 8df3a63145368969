"""Runs templates in worker processes, so that one which runs away costs intake neither time nor memory.

An account has one worker at a time. Its tasks go there in rounds, which makes a flood cheap.
"""

import asyncio
import multiprocessing
import signal
import time
from concurrent.futures.process import BrokenProcessPool
from functools import partial
from typing import NamedTuple

from pebble import ProcessExpired, ProcessPool
from prometheus_client import Counter, Histogram

from sendy_common.errors import SendyError, bad_field, invalid, unavailable
from sendy_common.fairness.batcher import Batcher, Batchers
from sendy_common.runtime.logs import log
from sendy_intake.templates import worker
from sendy_intake.templates.tasks import Answer, Check, Task, cpu_seconds

WORKERS = 4
ROUND_SIZE = 1024 * 1024
MAX_WAIT_SECONDS = 5
SILENCE_SECONDS = 20  # a worker that is silent for so long is frozen, or starved of CPU

TASKS = Counter("sendy_template_tasks", "Requests whose templates were checked or rendered.", ["result"])
SECONDS = Histogram(
    "sendy_template_seconds",
    "Time to check or render a request's templates, with the wait for a worker.",
    buckets=(0.001, 0.005, 0.025, 0.1, 0.5, 2),
)


class _Waiting(NamedTuple):
    task: Task
    since: float


Result = tuple[str, Answer | SendyError]  # after its label in the metric


class Sandbox:
    def __init__(self) -> None:
        self._pool = _new_pool()
        self._room = asyncio.Semaphore(WORKERS)
        self._rounds: Batchers[_Waiting, Result] = Batchers(
            partial(
                Batcher,
                self._run_all,
                weigh=lambda waiting: waiting.task.size,
                max_batch_weight=ROUND_SIZE,
                max_waiting_weight=200 * ROUND_SIZE,
            )
        )

    async def run(self, account_id: str, task: Task) -> Answer:
        with SECONDS.time():
            label, result = await self._rounds.submit(account_id, _Waiting(task, time.monotonic()))
        TASKS.labels(label).inc()
        if isinstance(result, SendyError):
            raise result
        return result

    async def close(self) -> None:
        await _end(self._pool)

    async def _run_all(self, waiting: list[_Waiting]) -> list[Result]:
        results: list[Result] = []
        at_once, retried = len(waiting), -1
        while left := waiting[len(results) :][:at_once]:
            if left[0].since < time.monotonic() - MAX_WAIT_SECONDS:
                results.append(("busy", unavailable("This account's other templates are taking too long")))
                continue
            try:
                async with self._room:
                    if not self._pool.active:  # Pebble gives up if a worker dies while none has a task
                        broken, self._pool = self._pool, _new_pool()
                        await _end(broken)
                    running = self._pool.schedule(worker.run_round, [[each.task for each in left]], {}, SILENCE_SECONDS)
                    answers = await asyncio.wrap_future(running)
                results += map(_result, answers)
            except (ProcessExpired, TimeoutError, BrokenProcessPool) as error:
                if isinstance(error, ProcessExpired) and error.exitcode == worker.FULL:
                    continue
                if not (_ran_away(error) or isinstance(error, TimeoutError)) and retried < len(results):
                    retried = len(results)  # the worker or the pool may have been lost through no fault of these
                elif len(left) == 1:
                    results.append(_failure(left[0].task, error))
                at_once = 1  # to find which it was
        return results


def _new_pool() -> ProcessPool:
    """It starts its workers when they are first needed, and replaces one that a task ends."""
    return ProcessPool(WORKERS, initializer=worker.confine, context=multiprocessing.get_context("spawn"))


async def _end(pool: ProcessPool) -> None:
    pool.stop()  # type: ignore[no-untyped-call]
    await asyncio.to_thread(pool.join)


def _result(answer: Answer) -> Result:
    if answer.refusal:
        return "refused", invalid(answer.refusal, field=answer.field)
    return "refused" if any(email.refusal for email in answer.emails) else "done", answer


def _ran_away(error: Exception) -> bool:
    return isinstance(error, ProcessExpired) and error.exitcode == -signal.SIGPROF


def _failure(task: Task, error: Exception) -> Result:
    if not _ran_away(error):
        log.error("a template worker failed", cause=repr(error))
        return "failed", unavailable("Templates cannot be rendered just now")
    if isinstance(task, Check):
        return "runaway", invalid(
            f"The template takes over {cpu_seconds(task):g} s to parse. Close its tags, or use fewer."
        )
    return "runaway", bad_field(
        "template", f"takes over {cpu_seconds(task):g} s to render. Make its loops and values smaller."
    )
