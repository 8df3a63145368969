"""Makes a request, and again after no answer, a 429 or a 5xx. Allow retries only where twice is the same as once."""

import asyncio
import itertools
import logging
import random
import time
from collections.abc import Callable
from typing import Any

import httpx

from sendy_client.errors import SendyError, read

FIRST_PAUSE_SECONDS = 0.5
MAX_PAUSE_SECONDS = 30
MAX_RETRY_AFTER_SECONDS = 300

OnRetry = Callable[[SendyError, float], None]


def _log(error: SendyError, pause: float) -> None:
    logging.getLogger("sendy_client").info("Trying again in %.1f s after %s", pause, error)


def call(http: httpx.Client, request: httpx.Request, retries: int, on_retry: OnRetry = _log) -> dict[str, Any]:
    for tried in itertools.count():
        try:
            return read(http.send(request))
        except (SendyError, httpx.RequestError) as failure:
            time.sleep(_pause_or_raise(failure, request, tried, retries, on_retry))
    raise AssertionError


async def call_async(http: httpx.AsyncClient, request: httpx.Request, retries: int) -> dict[str, Any]:
    for tried in itertools.count():
        try:
            return read(await http.send(request))
        except (SendyError, httpx.RequestError) as failure:
            await asyncio.sleep(_pause_or_raise(failure, request, tried, retries, _log))
    raise AssertionError


def _pause_or_raise(failure: Exception, request: httpx.Request, tried: int, retries: int, on_retry: OnRetry) -> float:
    if isinstance(failure, SendyError):
        error = failure
    else:
        error = SendyError("no_answer", str(failure) or type(failure).__name__)
    error.idempotency_key = request.headers.get("idempotency-key")
    if tried >= retries or not error.retryable:
        raise error
    # Spread out, so that the callers whom one outage hit do not all come back together.
    pause = min(FIRST_PAUSE_SECONDS * 2.0 ** min(tried, 20), MAX_PAUSE_SECONDS) * random.uniform(0.5, 1)
    pause = max(pause, min(error.retry_after or 0, MAX_RETRY_AFTER_SECONDS))
    on_retry(error, pause)
    return pause
