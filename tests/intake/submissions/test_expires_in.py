"""An expiry that counts from the first submission."""

from datetime import datetime

import pytest

from tests.support.account import ok, refused, tomorrow
from tests.support.command import Command

TWO_DAYS = 2 * 24 * 3600


def lifetime(email):
    return round(
        (datetime.fromisoformat(email["expires_at"]) - datetime.fromisoformat(email["created_at"])).seconds, -1
    )


def test_a_retry_is_the_same_request_and_keeps_the_first_expiry(account):
    body = account.email(expires_in=600)
    first, again = (ok(account.post(body, "k"), 202) for _ in range(2))

    assert (lifetime(first), again["replayed"], again["expires_at"]) == (600, True, first["expires_at"])
    refused(account.post(body | {"expires_in": 601}, "k"), 409, "idempotency_conflict")


def test_the_command_takes_it(account):
    options = (
        "--from",
        account.sender,
        "--to=delivered@simulator.test",
        "--subject=Code",
        "--text=1",
        "--expires-in=900",
    )
    assert lifetime(Command.of(account).json("send", *options)) == 900


def test_adding_it_is_a_conflict_unless_the_key_is_from_a_release_that_ignored_it(stack, account):
    body = account.email()
    ok(account.post(body, "k"), 202)
    refused(account.post(body | {"expires_in": 600}, "k"), 409, "idempotency_conflict")

    stack.sql("intake", "UPDATE submissions SET before_0_2 = true WHERE account_id = $1", account.id)
    assert ok(account.post(body | {"expires_in": 600}, "k"), 202)["replayed"]


@pytest.mark.parametrize(
    ("seconds", "with_a_time"), [(0, ""), (-1, ""), ("1h", ""), (60, "scheduled_at"), (TWO_DAYS, "expires_at")]
)
def test_one_that_cannot_be_meant_is_refused(account, seconds, with_a_time):
    body = account.email(expires_in=seconds) | ({with_a_time: tomorrow()} if with_a_time else {})
    assert ok(account.post(body), 400)["field"] == "expires_in"
