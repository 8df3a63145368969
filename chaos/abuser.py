"""An account that does each costly thing in turn, beside the well-behaved ones."""

import itertools
import threading
from collections import Counter

import httpx

from tests.support import abuses
from tests.support.provider import Step

ABUSES = (*abuses.TROUBLED_RECIPIENTS, *abuses.COSTLY_REQUESTS, abuses.huge_reply, abuses.heavy_events)
# Well under the time that a dispatcher is given for an orderly stop.
HANG_SECONDS = 5


class Abuser(threading.Thread):
    def __init__(self, account, penniless, provider, scale, pause_seconds):
        super().__init__(daemon=True, name="abuser")
        self.account = account
        self.answers = Counter()  # by HTTP status or SMTP code
        self.stopping = threading.Event()
        self.failure = None
        self._penniless = penniless
        self._provider = provider
        self._scale = scale
        self._pause_seconds = pause_seconds

    def run(self):
        try:
            unpaid = abuses.full_batch(self._penniless, min(1, 20 * self._scale))
            for abuse in itertools.cycle(ABUSES):
                if self.stopping.wait(self._pause_seconds):
                    return
                request = abuse(self.account, self._scale * (10 if abuse in abuses.TROUBLED_RECIPIENTS else 1))
                self._script(request.recipients)
                self._send(request, self.account)
                self._send(unpaid, self._penniless, "unpaid")
        except BaseException as error:
            self.failure = error

    def _script(self, recipients):
        for recipient in recipients:
            if reply := abuses.relay_reply(recipient):
                steps = [Step(hold_seconds=HANG_SECONDS)] if reply == abuses.HANG else [Step(rcpt=reply)] * 3
                self._provider.script(recipient, *steps)

    def _send(self, request, account, key=None):
        try:
            self.answers[request.send(account, key)] += 1
        except (httpx.TransportError, OSError, AssertionError):  # a fault cut it short, or put off its login
            self.answers[None] += 1
