"""Memory against a request's size, and CPU against that of a request a tenth the size."""

import signal
from concurrent.futures import ThreadPoolExecutor

from benchmarks import rig, usage
from benchmarks.targets import judged
from tests.support import abuses

HOLDERS = ("envoy", "smtp-edge", "intake", "dispatcher")
# Below this the growth is that of the jobs and of the heap's own steps, whatever the message.
LEAST_JUDGED_MB = 2


def memory_and_cpu(sink, scale):
    with rig.sendy(sink) as stack:
        account = stack.new_account(1_000_000)
        print("The targets are a growth of 6 times the message, and 12 times the CPU for 10 times the input.")
        for abuse in abuses.COSTLY_REQUESTS:
            tenth, whole = abuse(account, scale / 10), abuse(account, scale)
            _start_afresh(stack)
            before = {part: usage.memory_mb(stack.pid(part)) for part in HOLDERS}
            for part in HOLDERS:
                usage.forget_peak(stack.pid(part))
            status, seconds = _cost(account, whole)
            growth = {part: usage.memory_mb(stack.pid(part), peak=True) - before[part] for part in HOLDERS}
            _, small_seconds = _cost(account, tenth)  # second, so that no cost of a first use flatters the ratio

            most, size_mb = max(growth, key=growth.get), len(whole.content) / 2**20
            times = growth[most] / size_mb
            memory = f"{times:4.1f} times {judged(times <= 6)}" if size_mb >= LEAST_JUDGED_MB else ""
            print(
                f"{abuse.__name__:20} {size_mb:5.1f} MB, got {status}  {most:>10} grew {growth[most]:4.0f} MB"
                f" {memory:17}  CPU {seconds:5.2f} s, {seconds / small_seconds:4.1f} times"
                f" {judged(seconds <= 12 * small_seconds)}"
            )


def _start_afresh(stack):
    """A heap that is left large by one measurement would hide the growth in the next."""
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda part: stack.end(part, signal.SIGTERM), HOLDERS))
    stack.wait_until_serving("intake")
    account = stack.new_account()
    account.wait(account.send_job(to="warm@example.org"))


def _cost(account, request):
    """The answer, and the whole stack's CPU seconds until its jobs have ended."""
    before = sum(usage.cpu_by_part(account.stack).values())
    status = request.send(account)
    rig.settle(account.stack, linger_seconds=0)
    return status, sum(usage.cpu_by_part(account.stack).values()) - before
