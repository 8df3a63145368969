"""One account's webhook, beside other accounts' endpoints that never answer."""

import socket
import time
from statistics import median

from benchmarks import load, rig
from benchmarks.targets import judged
from tests.support.account import ok
from tests.support.waiting import eventually

ACCOUNTS, ENDPOINTS, MESSAGES = 10, 10, 500
DELIVERIES = ACCOUNTS * ENDPOINTS * MESSAGES
WATCH_SECONDS = 20  # longer than the deadline of a post
TARGET_SECONDS = 2


def beside_hanging(sink):
    with rig.sendy(sink) as stack, socket.create_server(("127.0.0.1", 0), backlog=4096) as never_read:
        for _ in range(ACCOUNTS):
            account = stack.new_account(credits=MESSAGES)
            for _ in range(ENDPOINTS):
                _subscribe(account, f"http://127.0.0.1:{never_read.getsockname()[1]}/")
            rig.throughput(sink, load.Http, rig.target_of(account), MESSAGES)
        eventually(lambda: stack.sql("webhooks", "SELECT count(*) FROM deliveries")[0][0] == DELIVERIES, 600, 1)
        bystander = stack.new_account(credits=1000)
        _subscribe(bystander, sink.hook_url)
        # The worst time is before their first posts have failed, when each endpoint gets the most at once.
        stack.sql("webhooks", "UPDATE endpoints SET failing_since = NULL")
        waits, end = [], time.monotonic() + WATCH_SECONDS
        while time.monotonic() < end:
            time.sleep(0.5)
            started, before = time.monotonic(), sink.posts.value
            bystander.send()
            eventually(lambda before=before: sink.posts.value > before, 600, 0.005)
            waits.append(time.monotonic() - started)
    print(f"From a submission to its webhook, beside {DELIVERIES:,} deliveries to endpoints that hang:")
    print(judged(max(waits) <= TARGET_SECONDS), f"median {median(waits):.2f} s, worst {max(waits):.2f} s")


def _subscribe(account, url):
    ok(account.api.post("/webhooks", json={"url": url, "events": ["job.queued"]}))
