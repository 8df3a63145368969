"""A service's own Postgres database, through SQLAlchemy and psycopg."""

import asyncio
import socket
from collections.abc import AsyncIterator, Awaitable, Iterable, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial
from typing import Any, Self

import msgspec
import psycopg
from psycopg.rows import dict_row
from psycopg.types.json import Json
from psycopg_pool import AsyncConnectionPool
from pydantic import SecretStr
from sqlalchemy import Executable
from sqlalchemy.exc import DBAPIError

from sendy_common.db.session import SILENCE_MS, Driver, borrowing_engine, is_read_only, read_url, set_up
from sendy_common.db.session import Blobs as Blobs
from sendy_common.errors import BadRecord, SendyError, unavailable
from sendy_common.fairness.quotas import Turns
from sendy_common.runtime.logs import log

Row = dict[str, Any]
# SQLAlchemy Core, or text with `$1` placeholders.
Statement = Executable | str

SEND_PATH_CONNECTIONS = 8
GENERAL_CONNECTIONS = 6
SEARCH_CONNECTIONS = 4  # of the general ones
DEADLINE_SECONDS = 8
# Postgres ends a statement at the deadline. If it has not by this much later, it is frozen or out of reach.
HANG_UP_SECONDS = 0.5
IDLE_SECONDS = 10  # each time that a connection goes unused for so long, one is closed, for a pooler to lend again
# After connecting has failed and no connection is left, a caller waits only this long for it to succeed.
RECONNECT_SECONDS = 1

_SESSION = {
    "statement_timeout": f"{DEADLINE_SECONDS}s",
    # A frozen replica must not keep its locks.
    "idle_in_transaction_session_timeout": "10s",
    # Nor one that goes silent in the middle of a request or a reply, where no other timeout runs.
    "tcp_user_timeout": str(SILENCE_MS),
    "tcp_keepalives_idle": "4",
    "tcp_keepalives_interval": "2",
    "jit": "off",
}
# The send path runs a few statements very often, on tables that swing between empty and huge. So
# plan each once, and always by index, whatever the statistics say at that moment.
_SEND_PATH_SESSION = _SESSION | {
    "plan_cache_mode": "force_generic_plan",
    "enable_seqscan": "off",
    "enable_bitmapscan": "off",
    "enable_hashjoin": "off",
    "enable_mergejoin": "off",
}
# Data exceptions, broken constraints and values over a limit. Any other failure is an outage.
_FAULTS_OF_THE_RECORD = (psycopg.DataError, psycopg.IntegrityError, psycopg.errors.ProgramLimitExceeded)


def records(rows: Iterable[Any]) -> Json:
    """Dicts or dataclasses as one argument for `json_to_recordset`, which costs far less than an array a column."""
    return Json(list(rows), msgspec.json.encode)


def columns(rows: Iterable[Sequence[Any]], width: int) -> list[list[Any]]:
    """Rows turned on their side, as `unnest` takes them."""
    return [list(column) for column in zip(*rows, strict=True)] or [[] for _ in range(width)]


class Queries:
    """A pool, where each statement commits alone, or a transaction."""

    async def _run(self, statement: Statement, args: Sequence[Any]) -> tuple[list[Row], int]:
        raise NotImplementedError

    async def fetch(self, statement: Statement, /, *args: Any) -> list[Row]:
        rows, _ = await self._run(statement, args)
        return rows

    async def fetchrow(self, statement: Statement, /, *args: Any) -> Row | None:
        return next(iter(await self.fetch(statement, *args)), None)

    async def fetchval(self, statement: Statement, /, *args: Any) -> Any:
        """The only column of the first row, if there is a row."""
        if row := await self.fetchrow(statement, *args):
            [value] = row.values()
            return value
        return None

    async def execute(self, statement: Statement, /, *args: Any) -> int:
        """Returns how many rows it changed."""
        _, count = await self._run(statement, args)
        return count


class Connection(Queries):
    def __init__(self, driver: Driver) -> None:
        self.driver = driver

    async def _run(self, statement: Statement, args: Sequence[Any]) -> tuple[list[Row], int]:
        if isinstance(statement, str):
            cursor = await psycopg.AsyncRawCursor(self.driver, row_factory=dict_row).execute(statement, args)
            return await cursor.fetchall() if cursor.rownumber is not None else [], cursor.rowcount
        assert self.driver.core
        result = await self.driver.core.execute(statement)
        return [dict(row) for row in result.mappings()] if result.returns_rows else [], result.rowcount


class Pool(Queries):
    """Connects on demand. Every failure is `unavailable`, unless it is a `BadRecord`."""

    def __init__(self, url: SecretStr, size: int, session: Mapping[str, str], *, prepare: bool) -> None:
        address, options, settings = read_url(url.get_secret_value())
        self._pool = AsyncConnectionPool(
            address,
            connection_class=Driver,
            kwargs=options | {"autocommit": True, "prepare_threshold": 0 if prepare else None},
            configure=partial(set_up, borrowing_engine(), settings | dict(session)),
            min_size=1,  # so that work goes on when a pooler has no more to lend
            max_size=size,
            max_idle=IDLE_SECONDS,
            reconnect_timeout=RECONNECT_SECONDS,
            reconnect_failed=self._note_failure,
            num_workers=2,  # one may be waiting at a pooler
            open=False,
        )
        self._wait_seconds: float = DEADLINE_SECONDS

    async def close(self) -> None:
        await self._pool.close(RECONNECT_SECONDS)

    async def _run(self, statement: Statement, args: Sequence[Any]) -> tuple[list[Row], int]:
        async with self._connection(DEADLINE_SECONDS) as connection:
            return await connection._run(statement, args)

    @asynccontextmanager
    async def transaction(self, deadline_seconds: float = DEADLINE_SECONDS) -> AsyncIterator[Connection]:
        async with self._connection(deadline_seconds) as connection, connection.driver.transaction():
            if deadline_seconds != DEADLINE_SECONDS:
                await connection.execute("SELECT set_config('statement_timeout', $1, true)", f"{deadline_seconds}s")
            connection.driver.may_cancel = True
            try:
                yield connection
            finally:
                connection.driver.may_cancel = False

    @asynccontextmanager
    async def _connection(self, deadline_seconds: float) -> AsyncIterator[Connection]:
        loop = asyncio.get_running_loop()
        hang_up_at = loop.time() + deadline_seconds + HANG_UP_SECONDS
        try:
            if self._pool.closed:
                await self._pool.open()
            driver = await self._pool.getconn(self._wait_seconds)
            self._wait_seconds = DEADLINE_SECONDS
            hang_up = loop.call_at(hang_up_at, _hang_up, driver)
            try:
                yield Connection(driver)
            finally:
                hang_up.cancel()
                await self._put_back(driver)
        except (psycopg.Error, DBAPIError) as error:
            raise _refusal(error.orig if isinstance(error, DBAPIError) else error) from error

    async def _put_back(self, driver: Driver) -> None:
        # The other connections broke, or turned read-only, in the same restart or failover.
        all_are_spoilt = driver.closed or is_read_only(driver)
        try:
            if all_are_spoilt or driver.pgconn.transaction_status:
                await driver.close()
            if all_are_spoilt:
                await self._pool.drain()
        finally:
            await self._pool.putconn(driver)

    def _note_failure(self, _: object) -> None:
        if not self._pool.get_stats()["pool_size"]:
            self._wait_seconds = RECONNECT_SECONDS


def _refusal(cause: BaseException | None) -> SendyError:
    if isinstance(cause, _FAULTS_OF_THE_RECORD):
        log.warning("database refused a record", cause=repr(cause)[:300])
        return BadRecord(cause.diag.message_primary or str(cause))
    log.warning("database unavailable", cause=repr(cause)[:300])
    return unavailable("The database is not answering")


class Database(Pool):
    """Look-ups, lists and admin work. The send path has connections of its own, so they cannot delay it."""

    def __init__(self, url: SecretStr) -> None:
        super().__init__(url, GENERAL_CONNECTIONS, _SESSION, prepare=False)
        self.send_path = Pool(url, SEND_PATH_CONNECTIONS, _SEND_PATH_SESSION, prepare=True)
        self._searches = asyncio.Semaphore(SEARCH_CONNECTIONS)
        self._turns = Turns(2)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.send_path.close()
        await self.close()

    @asynccontextmanager
    async def search(self, account_id: str, deadline_seconds: float = DEADLINE_SECONDS) -> AsyncIterator[Connection]:
        """A transaction that may be slow, so an account gets few at a time. The operator's id is empty."""
        async with AsyncExitStack() as exits:
            await _in_time(exits.enter_async_context(self._turns.of(account_id)))
            await _in_time(exits.enter_async_context(self._searches))
            yield await exits.enter_async_context(self.transaction(deadline_seconds))


async def _in_time(getting_room: Awaitable[object]) -> None:
    try:
        async with asyncio.timeout(DEADLINE_SECONDS):
            await getting_room
    except TimeoutError:
        raise unavailable("The database is busy") from None


def _hang_up(driver: Driver) -> None:
    """Fails whatever waits on the connection. A polite cancel would wait for the same frozen server."""
    with suppress(OSError, psycopg.Error), socket.fromfd(driver.fileno(), socket.AF_INET, socket.SOCK_STREAM) as line:
        line.shutdown(socket.SHUT_RDWR)
