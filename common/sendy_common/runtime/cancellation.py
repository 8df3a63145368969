"""Tells a cancellation that was asked for from one that a library let slip."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager


class StrayCancellation(Exception):
    pass


@contextmanager
def stray_cancellation_as_error() -> Iterator[None]:
    """Awaiting a cancelled task raises `CancelledError` too, which passes `except Exception` and ends us in silence."""
    try:
        yield
    except asyncio.CancelledError as error:
        task = asyncio.current_task()
        if task is None or task.cancelling():
            raise
        raise StrayCancellation("Something that this task waited for was cancelled") from error
