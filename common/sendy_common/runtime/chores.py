"""The one loop that runs all background work."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress

from prometheus_client import Counter

from sendy_common.errors import is_unavailable
from sendy_common.runtime.cancellation import stray_cancellation_as_error
from sendy_common.runtime.logs import log

FAILURES = Counter("sendy_chore_failures", "Runs of a background loop that failed.", ["chore"])
SET_ASIDE = Counter("sendy_set_aside", "Events and jobs that could not be processed.", ["by"])

RETRY_SECONDS = 1


class Chore:
    """Calls `run_once` every so often, when woken, and at once for as long as it returns true."""

    def __init__(self, name: str, run_once: Callable[[], Awaitable[bool | None]], every_seconds: float) -> None:
        self._name = name
        self._run_once = run_once
        self._every_seconds = every_seconds
        self._woken = asyncio.Event()
        self._stopping = False
        self._failures = FAILURES.labels(name)

    def wake(self) -> None:
        self._woken.set()

    def stop(self) -> None:
        """Ends the loop once the run in hand is over."""
        self._stopping = True
        self.wake()

    async def run(self) -> None:
        while not self._stopping:
            self._woken.clear()
            try:
                with stray_cancellation_as_error():
                    if await self._run_once():
                        continue
            except Exception as error:
                self._failures.inc()
                if is_unavailable(error):
                    log.warning("chore is waiting", chore=self._name, cause=str(error)[:300])
                else:
                    log.error("chore failed", chore=self._name, exc_info=error)
                await asyncio.sleep(RETRY_SECONDS)
                continue
            with suppress(TimeoutError):
                async with asyncio.timeout(self._every_seconds):
                    await self._woken.wait()
