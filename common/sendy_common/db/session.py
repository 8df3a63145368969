"""A connection to Postgres, and the settings of its session."""

import asyncio
import ssl
from collections.abc import Mapping
from contextvars import ContextVar
from functools import partial
from itertools import cycle
from typing import Any, Self
from urllib.parse import parse_qsl

import psycopg
from psycopg.conninfo import conninfo_to_dict
from psycopg.types.array import ListBinaryDumper
from psycopg.types.string import TextLoader
from sqlalchemy import NullPool, event
from sqlalchemy.ext.asyncio import AsyncConnection, AsyncEngine, create_async_engine

CONNECT_SECONDS = 5
NEXT_HOST_SECONDS = 2  # in a URL with several hosts
APPLICATION_NAME = "sendy"
SILENCE_MS = 10_000  # after which each end gives the other up

_LIBPQ_OPTIONS = {option.keyword.decode() for option in psycopg.pq.Conninfo.get_defaults()}
# By statement, since PgBouncer refuses most settings as startup parameters.
SET_SESSION = "SELECT set_config(name, value, false) FROM unnest(%s::text[], %s::text[]) AS s (name, value)"


class Blobs(list[bytes]):
    """An argument of type `bytea[]`, sent as it is. A plain list would go in hexadecimal."""


class Driver(psycopg.AsyncConnection[Any]):
    core: AsyncConnection | None = None  # the same connection, as SQLAlchemy sees it
    may_cancel = False  # only inside a transaction, and before its commit

    @classmethod
    async def connect(cls, conninfo: str = "", **options: Any) -> Self:
        """Tries a URL's hosts at once. In turn, each connection would first wait out any that is dead."""
        given = conninfo_to_dict(conninfo) | options
        hosts, ports = (str(given.get(name, "")).split(",") for name in ("host", "port"))
        connect = partial(super().connect, conninfo)
        if len(hosts) == 1 or "hostaddr" in given:
            return await connect(**options)
        places: list[dict[str, Any]] = [{"host": host, "port": port} for host, port in zip(hosts, cycle(ports))]
        tries = [asyncio.create_task(connect(**options | place)) for place in places]
        primary, failures = None, []
        try:
            for attempt in asyncio.as_completed(tries):
                try:
                    return (primary := await attempt)
                except psycopg.OperationalError as failure:
                    failures.append(str(failure))
            raise psycopg.OperationalError("\n".join(failures))
        finally:
            for each in tries:
                each.cancel()
            for other in await asyncio.gather(*tries, return_exceptions=True):
                if isinstance(other, Driver) and other is not primary:
                    await other.close()

    async def cancel_safe(self, *, timeout: float = 30.0) -> None:
        """Canceling a commit only ends its wait for the standby. A retry would then see it, and acknowledge what a
        failover can still lose. So a statement that commits is left to finish."""
        if self.may_cancel:
            await super().cancel_safe(timeout=timeout)

    async def close(self) -> None:
        core, self.core = self.core, None
        if core:
            await core.invalidate()
            await core.close()
        await super().close()


_lent: ContextVar[Driver] = ContextVar("lent")


def borrowing_engine() -> AsyncEngine:
    """It opens no connections of its own, and is lent each by `set_up`."""

    async def borrow() -> Driver:
        return _lent.get()

    def forget(connection: Any, *_: object) -> None:
        """SQLAlchemy is about to close it, so `Driver.close` must not ask that of SQLAlchemy again."""
        connection.driver_connection.core = None

    engine = create_async_engine(
        "postgresql+psycopg://",
        async_creator=borrow,
        isolation_level="AUTOCOMMIT",
        use_native_hstore=False,
        poolclass=NullPool,
        pool_reset_on_return=None,
    )
    event.listen(engine.sync_engine, "invalidate", forget)
    return engine


def read_url(url: str) -> tuple[str, dict[str, Any], dict[str, str]]:
    """The address, libpq's options, and the URL's other parameters, which are settings such as `search_path`."""
    address, _, query = url.partition("?")
    given = dict(parse_qsl(query))
    if "database" in given:
        given["dbname"] = given.pop("database")
    options = {name: value for name, value in given.items() if name in _LIBPQ_OPTIONS}
    settings = {name: value for name, value in given.items() if name not in _LIBPQ_OPTIONS}
    defaults = {"connect_timeout": str(CONNECT_SECONDS), "application_name": APPLICATION_NAME}
    defaults |= {"keepalives_idle": "4", "keepalives_interval": "2", "tcp_user_timeout": str(SILENCE_MS)}
    if "," in options.get("host", address.rpartition("@")[2]):
        defaults |= {"target_session_attrs": "read-write", "connect_timeout": str(NEXT_HOST_SECONDS)}
    if options.get("sslrootcert") == "system" and options.setdefault("sslmode", "verify-full") == "verify-full":
        # psycopg brings its own OpenSSL, which looks for the system's roots in the wrong place.
        options["sslrootcert"] = ssl.get_default_verify_paths().cafile or "system"
    return address, defaults | options | {"client_encoding": "UTF8"}, settings | {"timezone": "UTC"}


async def set_up(engine: AsyncEngine, settings: Mapping[str, str], driver: Driver) -> None:
    driver.adapters.register_loader("uuid", TextLoader)
    driver.adapters.register_dumper(Blobs, ListBinaryDumper)
    try:
        async with asyncio.timeout(CONNECT_SECONDS):
            await driver.execute(SET_SESSION, [list(settings), list(settings.values())])
            _lent.set(driver)
            driver.core = await engine.connect()
    except BaseException:
        await driver.close()
        raise


def is_read_only(driver: Driver) -> bool:
    """Such a session stays read-only after the database is writable again, or after a failover."""
    return b"on" in map(driver.pgconn.parameter_status, (b"default_transaction_read_only", b"in_hot_standby"))
