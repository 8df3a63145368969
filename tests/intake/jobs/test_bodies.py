"""A stored message is compressed and encrypted, and opens under any listed key."""

import random

import pytest
from cryptography.fernet import InvalidToken
from hypothesis import given
from hypothesis import strategies as st
from pydantic import SecretStr

from sendy_common.fields.limits import LARGE_MESSAGE_BYTES
from sendy_common.secrets.sealing import sealer
from sendy_intake.jobs.body_cipher import SealedBody, unseal
from tests.support.account import ok, tomorrow, unique_address

OLD, NEW = SecretStr("old"), SecretStr("new")
LARGE = random.Random(1).randbytes(LARGE_MESSAGE_BYTES + 1000)


@given(st.binary(min_size=1))
def test_a_small_body_opens_under_a_key_that_is_still_listed_and_no_other(content):
    body = SealedBody(sealer(OLD), content)
    assert unseal(sealer(NEW, OLD), body.sealed_key, body.whole()) == content
    with pytest.raises(InvalidToken):
        unseal(sealer(NEW), body.sealed_key, body.whole())


@given(st.integers(0, len(LARGE)), st.integers(10_000, 100_000))
def test_a_large_body_opens_from_any_offset(offset, slice_bytes):
    body = SealedBody(sealer(OLD), LARGE)
    stored = b"".join(body.slices(slice_bytes))
    assert unseal(sealer(OLD), body.sealed_key, stored[offset:], offset) == LARGE[offset:]


@pytest.mark.parametrize(("lines", "most_bytes"), [(1000, 20_000), (10_000, 700_000)])
def test_the_database_holds_no_reset_link(stack, account, provider, lines, most_bytes):
    to, html = unique_address(), "".join(f"<p><a href='https://example.com/reset'>{n}</a></p>\n" for n in range(lines))
    email = account.send(to=to, html=html)
    [[stored]] = stack.sql("intake", "SELECT content FROM bodies WHERE email_id = $1", email["id"])
    assert b"reset" not in stored and len(stored) < most_bytes
    assert provider.wait_for(to).content.count(b"example.com/reset") > lines // 2


def test_a_body_that_does_not_open_holds_up_no_other_mail(stack, account, provider):
    closed = account.send(to=unique_address(), scheduled_at=tomorrow())
    foreign = SealedBody(sealer(OLD), b"x").sealed_key
    stack.sql("intake", "UPDATE bodies SET sealed_key = $2 WHERE email_id = $1", closed["id"], foreign)
    stack.sql("intake", "UPDATE jobs SET next_attempt_at = now() WHERE email_id = $1", closed["id"])
    assert account.wait(account.send_job())["status"] == "accepted"
    assert ok(account.api.get(f"/jobs/{closed['jobs'][0]['id']}"))["status"] != "accepted"
    stack.sql("intake", "DELETE FROM bodies WHERE email_id = $1", closed["id"])
