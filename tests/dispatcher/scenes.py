"""What the tests of dispatching in virtual time share. No event wakes the dispatcher, so it polls each second."""

import asyncio
import functools
import random

from prometheus_client import REGISTRY

from tests.support.virtual_time import run_in_virtual_time

TWO = "smtp://first?name=first,smtp://second?name=second"
QUOTA = ("DATA", "550 5.4.5 Daily user sending quota exceeded")
UNHEARD_OF = "554 5.7.0 Your plan has lapsed, see ticket {}"


def in_virtual_time(test):
    return functools.wraps(test)(lambda **arguments: run_in_virtual_time(lambda: test(**arguments)))


def gauge(name):
    return REGISTRY.get_sample_value(name, {"provider": "first"})


def attempts(jobs):
    return sum(job.attempts for job in jobs)


def raises(error):
    def fail(*_):
        raise error

    return fail


def hangs_for(*accounts):
    return lambda job: asyncio.sleep(10**6) if job.account_id in accounts else None


def lapsed(_):
    return "DATA", UNHEARD_OF.format(f"{random.getrandbits(64):X}0")
