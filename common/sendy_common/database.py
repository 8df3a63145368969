"""A service's own Postgres database."""

import asyncio
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Any, Protocol, Self

import asyncpg
from pydantic import SecretStr

from sendy_common.errors import unavailable
from sendy_common.logs import log

Row = asyncpg.Record
if TYPE_CHECKING:
    Connection = asyncpg.pool.PoolConnectionProxy[Row]
else:
    Connection = asyncpg.pool.PoolConnectionProxy

POOL_SIZE = 10
DEADLINE_SECONDS = 8

_SESSION = {
    "timezone": "UTC",
    # The send path runs a few statements very often, on tables that swing between empty and huge. So
    # plan each once, and always by index, whatever the statistics say at that moment.
    "plan_cache_mode": "force_generic_plan",
    "enable_seqscan": "off",
    "enable_bitmapscan": "off",
    "enable_hashjoin": "off",
    "enable_mergejoin": "off",
    "jit": "off",
    # A frozen replica must not keep its locks.
    "idle_in_transaction_session_timeout": "10s",
}
_OUTAGES = (
    OSError,  # TimeoutError among them
    asyncpg.InterfaceError,
    asyncpg.InternalClientError,
    asyncpg.PostgresConnectionError,
    asyncpg.OperatorInterventionError,
    asyncpg.InsufficientResourcesError,
    asyncpg.TransactionRollbackError,
    asyncpg.IdleInTransactionSessionTimeoutError,
    asyncpg.ReadOnlySQLTransactionError,
)


class Queries(Protocol):
    """A database, where each statement commits alone, or a transaction."""

    async def fetch(self, query: str, /, *args: Any) -> list[Row]: ...
    async def fetchrow(self, query: str, /, *args: Any) -> Row | None: ...
    async def fetchval(self, query: str, /, *args: Any) -> Any: ...
    async def execute(self, query: str, /, *args: Any) -> str: ...


def columns(rows: Iterable[Sequence[Any]], width: int) -> list[Sequence[Any]]:
    """Rows turned on their side, as `unnest` takes them."""
    return list(zip(*rows, strict=True)) or [()] * width


def array_literal(ids: Iterable[str]) -> str:
    """For an array inside a row: Postgres has no ragged arrays to pass them in."""
    return "{" + ",".join(ids) + "}"


def row_count(command_tag: str) -> int:
    return int(command_tag.rpartition(" ")[2])


class Database:
    """Connects on demand. While Postgres is away or too slow, every method raises `unavailable`."""

    def __init__(self, url: SecretStr) -> None:
        self._pool = asyncpg.create_pool(
            url.get_secret_value(),
            min_size=0,
            max_size=POOL_SIZE,
            init=_use_text_ids,
            reset=_keep_session,
            server_settings=_SESSION,
            max_cached_statement_lifetime=0,
        )

    async def __aenter__(self) -> Self:
        await self._pool
        return self

    async def __aexit__(self, *_: object) -> None:
        self._pool.terminate()

    @asynccontextmanager
    async def _connection(self, deadline_seconds: float = DEADLINE_SECONDS) -> AsyncIterator[Connection]:
        try:
            async with asyncio.timeout(deadline_seconds), self._pool.acquire() as connection:
                try:
                    yield connection
                except asyncio.CancelledError:
                    # A polite cancel would wait for a server that may be frozen.
                    connection.terminate()
                    raise
        except _OUTAGES as error:
            log.warning("database unavailable", cause=repr(error)[:300])
            raise unavailable("The database is not answering") from error

    @asynccontextmanager
    async def transaction(self, deadline_seconds: float = DEADLINE_SECONDS) -> AsyncIterator[Connection]:
        async with self._connection(deadline_seconds) as connection:
            await connection.execute("BEGIN")
            try:
                yield connection
            except Exception:
                await connection.execute("ROLLBACK")
                raise
            await connection.execute("COMMIT")

    @asynccontextmanager
    async def planned(self, deadline_seconds: float = DEADLINE_SECONDS) -> AsyncIterator[Connection]:
        """A transaction with the planner set free, for searches and counts."""
        async with self.transaction(deadline_seconds) as connection:
            await connection.execute(
                "SET LOCAL plan_cache_mode = force_custom_plan; SET LOCAL enable_seqscan = on;"
                "SET LOCAL enable_bitmapscan = on; SET LOCAL enable_hashjoin = on"
            )
            yield connection

    async def fetch(self, query: str, /, *args: Any) -> list[Row]:
        async with self._connection() as connection:
            return await connection.fetch(query, *args)

    async def fetchrow(self, query: str, /, *args: Any) -> Row | None:
        async with self._connection() as connection:
            return await connection.fetchrow(query, *args)

    async def fetchval(self, query: str, /, *args: Any) -> Any:
        async with self._connection() as connection:
            return await connection.fetchval(query, *args)

    async def execute(self, query: str, /, *args: Any) -> str:
        async with self._connection() as connection:
            return await connection.execute(query, *args)


async def _use_text_ids(connection: "asyncpg.Connection[Row]") -> None:
    await connection.set_builtin_type_codec("uuid", schema="pg_catalog", codec_name="text", format="text")


async def _keep_session(_: object) -> None:
    """Nothing here outlives a transaction, so skip the round trip that resets a connection."""
