"""Bounds the work in hand, so that under overload callers get a quick 503 and not a long wait."""

from collections.abc import Iterator
from contextlib import contextmanager

from sendy_common.errors import unavailable
from sendy_common.limits import LARGE_MESSAGE_BYTES

MAX_JOBS = 4000  # a few seconds of work
MAX_BYTES = 160 * 1024 * 1024


class Admission:
    def __init__(self) -> None:
        self._jobs = 0
        self._bytes = 0

    @contextmanager
    def room_for(self, jobs: int, size_bytes: int) -> Iterator[None]:
        """The last one in may overshoot, so that no size is shut out. Large mail never shuts out small."""
        if self._jobs > MAX_JOBS or (size_bytes > LARGE_MESSAGE_BYTES and self._bytes > MAX_BYTES):
            raise unavailable("Sendy is overloaded")
        self._jobs += jobs
        self._bytes += size_bytes
        try:
            yield
        finally:
            self._jobs -= jobs
            self._bytes -= size_bytes
