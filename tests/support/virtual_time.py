"""An event loop whose clock jumps to the next timer, so that hours pass in milliseconds and nothing races."""

import asyncio
import selectors
import sys
import time
from types import SimpleNamespace

import pytest
from structlog.testing import capture_logs


class _Selector(selectors.DefaultSelector):
    now = 1000.0

    def select(self, timeout=None):
        assert timeout is not None, "Everything waits, and no timer is set"
        self.now += max(timeout, 1e-6)
        return []


def run_in_virtual_time(scenario):
    """Runs an async function that uses no sockets or threads. Sendy's `time.monotonic` follows the same clock."""
    selector = _Selector()
    clock = SimpleNamespace(monotonic=lambda: selector.now)

    def new_loop():
        loop = asyncio.SelectorEventLoop(selector)
        loop.time = clock.monotonic
        return loop

    with pytest.MonkeyPatch.context() as patch, capture_logs(), asyncio.Runner(loop_factory=new_loop) as runner:
        for name, module in list(sys.modules.items()):
            if name.startswith("sendy_") and getattr(module, "time", None) is time:
                patch.setattr(module, "time", clock)
        return runner.run(scenario())
