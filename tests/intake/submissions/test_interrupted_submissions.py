"""A submission stopped after any of its steps leaves no stray hold and no second job.

A trigger makes Postgres stall at the start of the next step. Intake is then killed, and the stalled
statement with it.
"""

import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from sendy.billing.v1 import internal_pb2 as billing
from sendy.billing.v1.internal_pb2_grpc import HoldServiceStub
from tests.support.account import ok
from tests.support.rpc import bearer, channel
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow

# The step just finished: where the next one writes, the credits to start with, and what is left behind.
STOPS = {
    "claim": ("billing", "INSERT ON holds", 1, ("pending", 0)),
    "reserve": ("intake", "INSERT ON jobs", 1, ("pending", 1)),
    "abort": ("billing", "INSERT ON balances", 0, ("aborted", 0)),
    "cancel": ("intake", "DELETE ON submissions", 0, ("aborted", 0)),
}


@contextmanager
def stalling(stack, database, event, account):
    only_ours = f"{'OLD' if event.startswith('DELETE') else 'NEW'}.account_id = '{account.id}'"
    stack.sql(
        database,
        "CREATE FUNCTION stall() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(60); RETURN NULL; END'",
    )
    stack.sql(database, f"CREATE TRIGGER stall BEFORE {event} FOR EACH ROW WHEN ({only_ours}) EXECUTE FUNCTION stall()")
    try:
        yield
    finally:
        stack.sql(database, "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE wait_event = 'PgSleep'")
        stack.sql(database, "DROP FUNCTION stall CASCADE")


def claims_of(stack, account):
    return [
        row["state"] for row in stack.sql("intake", "SELECT state FROM submissions WHERE account_id = $1", account.id)
    ]


def holds_of(stack, account):
    return len(stack.sql("billing", "SELECT FROM holds WHERE account_id = $1", account.id))


@pytest.mark.parametrize("cure", ["retry", "sweeper"])
@pytest.mark.parametrize("step", STOPS)
def test_a_submission_stopped_after_a_step_is_finished_or_undone(stack, step, cure):
    database, event, credits, (state, holds) = STOPS[step]
    account = stack.new_account(credits)
    body = account.email()

    with ThreadPoolExecutor() as pool, stack.down_after("intake") as kill, stalling(stack, database, event, account):
        first = pool.submit(account.post, body, "k")
        eventually(lambda: stack.sql(database, "SELECT FROM pg_stat_activity WHERE wait_event = 'PgSleep'"))
        kill()
        assert first.result().status_code == 503
        assert (claims_of(stack, account), holds_of(stack, account)) == ([state], holds)

    if cure == "sweeper":
        eventually(lambda: not claims_of(stack, account))
        assert (account.jobs(), holds_of(stack, account)) == ([], 0)
        assert account.credits() == {"available": credits, "reserved": 0}
    if not credits:
        account.grant(1)
    email = eventually(lambda: ok(account.post(body, "k"), 202))
    assert [job["id"] for job in account.jobs()] == [email["jobs"][0]["id"]]
    account.wait_for_credits(0)
    assert (claims_of(stack, account), holds_of(stack, account)) == (["committed"], 1)


def test_a_submission_stopped_after_its_commit_replays(stack, account):
    body = account.email()
    email = ok(account.post(body, "k"), 202)
    stack.restart("intake")

    assert eventually(lambda: ok(account.post(body, "k"), 202))["id"] == email["id"]
    account.wait_for_credits(99)
    assert holds_of(stack, account) == 1


def test_a_reserve_that_arrives_after_its_cancel_holds_nothing(stack, account):
    late = [billing.Reservation(submission_id=str(uuid.uuid4()), account_id=account.id, job_ids=[str(uuid.uuid4())])]
    token = bearer(stack.recall("service_token"))

    with channel(stack.port("billing")) as connection:
        holds = HoldServiceStub(connection)
        holds.Cancel(billing.CancelRequest(reservations=late), metadata=token)
        answer = holds.Reserve(billing.ReserveRequest(reservations=late), metadata=token)
    assert answer.results == [billing.RESERVE_RESULT_CANCELLED]
    assert account.credits() == {"available": 100, "reserved": 0}
