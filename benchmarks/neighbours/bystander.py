"""Another account, which goes on sending small emails whatever happens."""

import math
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

from benchmarks.targets import judged

EVERY_SECONDS = 0.25
PATIENCE_SECONDS = 30


class Bystander:
    def __init__(self, stack, sink):
        self.account = stack.new_account(1_000_000)
        self._sink = sink
        self.account.wait(self.account.send_job(to="warm@example.org"))

    def _send(self, numbers):
        started = time.monotonic()
        return numbers, started, self.account.post(self.account.email(to=f"r{numbers[0]}@example.org")).status_code

    @contextmanager
    def watching(self, name):
        """Sends during the block, and prints how it fared with whatever the block added to the notes."""
        done, sends, notes = threading.Event(), [], []

        def keep_sending():
            while not sends or not done.wait(EVERY_SECONDS):
                sends.append(pool.submit(self._send, self._sink.take_numbers(1)))

        with ThreadPoolExecutor(32) as pool:
            sending = pool.submit(keep_sending)
            try:
                yield notes
            finally:
                done.set()
                sending.result()
        answers = [send.result() for send in sends]
        taken = {numbers[0]: started for numbers, started, status in answers if status == 202}
        with suppress(TimeoutError):
            self._sink.wait_until_arrived(taken, PATIENCE_SECONDS)
        waits = [(self._sink.arrivals[number] or math.inf) - started for number, started in taken.items()]
        refusals, worst = len(answers) - len(taken), max(waits, default=math.inf)
        met = judged(not refusals and worst < 2)
        print(f"{name:28} {refusals} of {len(answers):3} refused, slowest {worst:5.2f} s {met}", *notes, sep="  ")
