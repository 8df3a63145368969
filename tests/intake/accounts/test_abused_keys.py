"""What someone can do with keys, and with made-up ones, costs others little."""

import asyncio

import pytest

from sendy_common.errors import SendyError
from sendy_common.fields import new_id
from sendy_common.rpc.auth import Caller, hash_key
from sendy_intake.accounts import key_store, leaks
from sendy_intake.accounts.identity import Identity
from tests.support.queue import open_queue

pytestmark = pytest.mark.anyio

REVOKED = """
    INSERT INTO revoked_keys (id, account_id, name, scope, created_by)
    SELECT md5(n::text)::uuid, $1, '', 'full', CASE WHEN $3 AND n > 1 THEN md5((n - 1)::text)::uuid::text ELSE $2 END
    FROM generate_series(1, 10000) n
"""


@pytest.fixture
async def rig(postgres):
    async with open_queue(postgres) as opened:
        yield opened


async def add_key(rig, account, secret, created_by="operator"):
    columns = {"name": "", "scope": "full", "secret_sha256": hash_key(secret), "created_by": created_by}
    return (await key_store.add(rig.db, account, id=new_id(), **columns))["id"]


@pytest.mark.parametrize("in_a_chain", [False, True])
async def test_a_key_that_made_and_revoked_ten_thousand_others_can_be_reported(rig, in_a_chain):
    account = await rig.account()
    key_id = await add_key(rig, account, "leaked")
    await rig.db.execute(REVOKED, account, key_id, in_a_chain)
    await add_key(rig, account, "heir", await rig.db.fetchval("SELECT md5('10000')::uuid"))
    await rig.db.execute("ANALYZE")

    revoked, _ = await leaks.report_leak(rig.queue, key_id, Caller(account))
    assert (len(revoked), await key_store.count(rig.db, account)) == (10_002, 0)


async def test_a_leaked_key_is_revoked_though_the_rest_fails_and_a_chore_finishes(rig):
    account = await rig.account()
    key_id = await add_key(rig, account, "leaked")
    heir = await add_key(rig, account, "heir", key_id)
    await rig.db.execute("ALTER TABLE stops RENAME TO elsewhere")
    with pytest.raises(SendyError):
        await leaks.report_leak(rig.queue, key_id, Caller(account))
    assert await rig.db.fetch("SELECT id FROM api_keys") == [{"id": heir}]

    await rig.db.execute("ALTER TABLE elsewhere RENAME TO stops")
    await rig.db.execute("UPDATE revoked_keys SET leaked_at = leaked_at - interval '1 minute'")
    await leaks.finish_tracing(rig.queue)
    assert await key_store.count(rig.db, account) == 0


async def test_unknown_keys_share_one_connection_and_a_known_key_passes_them(rig, monkeypatch):
    account, identity, batches, find = await rig.account(), Identity(rig.db), [], key_store.find_owners
    await add_key(rig, account, "good")
    await identity.owner(hash_key("good"))
    running, overlaps = asyncio.Lock(), []

    async def watched(db, hashes):
        batches.append(hashes)
        overlaps.append(running.locked())
        async with running:
            return await find(db, hashes)

    monkeypatch.setattr(key_store, "find_owners", watched)

    secrets = [*map(str, range(2000)), "good"]
    *refusals, owner = await asyncio.gather(*map(identity.owner, map(hash_key, secrets)), return_exceptions=True)
    assert {each.name for each in refusals} == {"unauthenticated"} and owner.account_id == account
    assert len(batches) == 5 and hash_key("good") in batches[0]
    assert not any(overlaps)
