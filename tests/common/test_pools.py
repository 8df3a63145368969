"""What the database layer makes of failures, and how it shares its connections."""

import asyncio

import pytest
from pydantic import SecretStr
from sqlalchemy import column, func, insert, select, table

from sendy_common.db.database import GENERAL_CONNECTIONS, SEND_PATH_CONNECTIONS, Database
from sendy_common.errors import BadRecord, SendyError, is_outage

pytestmark = pytest.mark.anyio
SLEEPERS = "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep' AND datname = current_database()"


@pytest.fixture
async def db(postgres):
    async with Database(SecretStr(postgres.new_database() + "&lock_timeout=7s&application_name=test")) as opened:
        yield opened


async def until_sleepers(db, count):
    async with asyncio.timeout(5):
        while await db.send_path.fetchval(SLEEPERS) != count:
            await asyncio.sleep(0.01)


@pytest.mark.parametrize(
    ("statement", "outage"),
    [
        ("SELECT id FROM missing", True),
        ("DO $$ BEGIN RAISE insufficient_privilege; END $$", True),
        ("DO $$ BEGIN RAISE SQLSTATE 'ZZ999'; END $$", True),
        ("SELECT pg_terminate_backend(pg_backend_pid())", True),
        (select(func.no_such_function()), True),
        ("SELECT 'junk'::uuid", False),
        ("DO $$ BEGIN RAISE check_violation; END $$", False),
        (select(func.length("\0")), False),
    ],
    ids=str,
)
async def test_only_a_fault_of_the_record_is_no_outage(db, statement, outage):
    with pytest.raises(SendyError) as raised:
        async with db.transaction() as tx:
            await tx.execute(statement)

    assert (is_outage(raised.value), isinstance(raised.value, BadRecord)) == (outage, not outage)
    assert await db.fetchval("SELECT 1") == 1


async def test_core_and_text_roll_back_together(db):
    await db.execute("CREATE TABLE notes AS SELECT 1 AS n")
    with pytest.raises(ZeroDivisionError):
        async with db.transaction() as tx:
            await tx.execute("DELETE FROM notes")
            await tx.execute(insert(table("notes", column("n"))).values(n=2))
            raise ZeroDivisionError

    assert await db.fetch("SELECT n FROM notes") == [{"n": 1}]


async def test_settings_in_the_url_apply_and_only_the_send_path_overrides_the_planner(db):
    shown = "SELECT current_setting('lock_timeout') AS lock, current_setting('enable_seqscan') AS scans"

    assert await db.fetchrow(shown) == {"lock": "7s", "scans": "on"}
    assert await db.send_path.fetchrow(shown) == {"lock": "7s", "scans": "off"}


async def test_postgres_ends_a_query_that_was_given_up_on_in_a_transaction(db):
    async def sleep():
        async with db.transaction() as tx:
            await tx.execute(select(func.pg_sleep(60)))

    query = asyncio.create_task(sleep())
    await until_sleepers(db, 1)
    query.cancel()
    await until_sleepers(db, 0)

    with pytest.raises(SendyError):
        async with db.transaction(deadline_seconds=0.05) as tx:
            await tx.execute("SELECT pg_sleep(60)")
    await until_sleepers(db, 0)


async def test_one_accounts_slow_searches_leave_room_for_others(db):
    async def search(account_id, seconds):
        async with db.search(account_id) as tx:
            return len(await tx.fetch(select(func.pg_sleep(seconds))))

    slow = [asyncio.create_task(search("greedy", 60)) for _ in range(2 * GENERAL_CONNECTIONS)]
    await until_sleepers(db, 2)

    assert await search("other", 0) == 1
    assert await db.fetchval(SLEEPERS) == 2
    for task in slow:
        task.cancel()
    await asyncio.gather(*slow, return_exceptions=True)


async def test_no_connection_from_a_read_only_spell_is_kept(db):
    name = await db.fetchval("SELECT current_database()")
    await db.execute(f"ALTER DATABASE {name} SET default_transaction_read_only = on")
    state = "SELECT pg_backend_pid() AS pid, current_setting('transaction_read_only') AS read_only"
    used = [await db.send_path.fetchrow(state)]
    await db.execute(f"ALTER DATABASE {name} RESET default_transaction_read_only")

    # The pool may have opened spare connections during the spell.
    used += [await db.send_path.fetchrow(state) for _ in range(SEND_PATH_CONNECTIONS + 1)]

    spoilt = [each["pid"] for each in used if each["read_only"] == "on"]
    assert (used[0]["read_only"], used[-1]["read_only"]) == ("on", "off")
    assert len(spoilt) == len(set(spoilt))


@pytest.mark.parametrize("statement", ["SELECT pg_backend_pid()", select(func.pg_backend_pid())], ids=["text", "core"])
async def test_a_lost_connection_costs_one_outage_and_is_replaced(db, statement):
    await asyncio.gather(*(db.execute("SELECT pg_sleep(0.1)") for _ in range(3)))
    others = "FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()"
    await db.send_path.execute(f"SELECT pg_terminate_backend(pid, 5000) {others}")
    with pytest.raises(SendyError, match="not answering"):
        await db.fetchval(statement)
    assert await db.fetchval(statement)
