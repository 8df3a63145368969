"""The limit on open files, which every connection counts against."""

import resource
from contextlib import suppress


def raise_limit() -> None:
    """The usual 1,024 is only a default, kept for programs that call `select`."""
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError):  # macOS reports no hard limit, and refuses that as a soft one
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))


def for_callers() -> int:
    """How many may go to connections from outside. The others are kept for Sendy's own work."""
    soft, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    return soft // 2
