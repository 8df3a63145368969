"""A submission that is cut short leaves nothing behind, and one that has committed replays."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.account import ok
from tests.support.database_faults import session
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("size", [10, 1_000_000])
def test_a_submission_that_intake_dies_in_takes_no_key_and_no_credit(stack, size):
    account = stack.new_account(1)
    body = account.email(text="x" * size)
    waiting = "FROM pg_stat_activity WHERE wait_event = 'transactionid' AND query LIKE '%sending AS MATERIALIZED%'"

    with ThreadPoolExecutor() as pool, stack.down_after("intake") as kill, session(stack, "intake") as rival:
        rival.execute(f"BEGIN; SELECT FROM balances WHERE account_id = '{account.id}' FOR UPDATE")
        first = pool.submit(account.post, body, "k")
        eventually(lambda: stack.sql("intake", f"SELECT {waiting}"))
        kill()
        stack.sql("intake", f"SELECT pg_terminate_backend(pid, 5000) {waiting}")
        assert first.result().status_code == 503

    assert (account.jobs(), account.credits()) == ([], {"available": 1, "reserved": 0})
    email = ok(account.post(body, "k"), 202)
    assert not email["replayed"]
    account.wait_for_credits(0)


def test_a_submission_stopped_after_its_commit_replays(stack, account):
    body = account.email()
    email = ok(account.post(body, "k"), 202)
    stack.restart("intake")

    assert eventually(lambda: ok(account.post(body, "k"), 202))["id"] == email["id"]
    account.wait_for_credits(99)
