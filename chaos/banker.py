"""An operator who keeps granting credits to the busy accounts, and taking some back, at times more than there are."""

import itertools
import random
import threading
from collections import Counter

from chaos.clerk import until_answered

PAUSE_SECONDS = 0.5


class Banker(threading.Thread):
    def __init__(self, stack, accounts, seed):
        super().__init__(daemon=True, name="banker")
        self.granted = Counter()  # by account, the sum of what was answered with a grant
        self.outcomes = Counter()
        self.stopping = threading.Event()
        self.failure = None
        self._stack = stack
        self._accounts = accounts
        self._random = random.Random(seed)

    def run(self):
        try:
            for number in itertools.count():
                if self.stopping.wait(PAUSE_SECONDS):
                    return
                account, amount = self._random.choice(self._accounts), self._random.choice((70, 3, -5, -40, -(10**9)))
                path, grant = f"/accounts/{account.id}/credits", {"amount": amount, "reference": f"banker {number}"}
                made = until_answered(self._stack, self._stack.admin.post, path, json=grant, may_refuse=402)
                self.granted[account.id] += amount if made else 0
                self.outcomes["grants" if amount > 0 else "take-backs" if made else "take-backs refused"] += 1
        except BaseException as error:
            self.failure = error
