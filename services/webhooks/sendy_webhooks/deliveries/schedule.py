"""When to try again, and when to give up on an endpoint."""

import random

MINUTE, HOUR = 60, 3600
# The example schedule of Standard Webhooks: ten attempts over about 75 hours.
DELAYS_SECONDS = (5, 5 * MINUTE, 30 * MINUTE, 2 * HOUR, 5 * HOUR, 10 * HOUR, 14 * HOUR, 20 * HOUR, 24 * HOUR)
# Just under the whole schedule, so that one event's last attempt is enough to turn a dead endpoint off.
DISABLE_AFTER_SECONDS = 72 * HOUR
JITTER = 0.1


def retry_delay_seconds(attempts: int, retry_after_seconds: int, scale: float) -> float | None:
    """None when no attempts are left. An endpoint's `Retry-After` can lengthen a delay up to the longest."""
    if attempts > len(DELAYS_SECONDS):
        return None
    delay = DELAYS_SECONDS[attempts - 1] * scale * random.uniform(1, 1 + JITTER)
    return max(delay, min(retry_after_seconds, DELAYS_SECONDS[-1]))
