"""Opens a connection to Postgres, and sets up its session."""

import asyncio
import time
from collections.abc import Mapping
from typing import Any
from urllib.parse import parse_qsl

import psycopg
from psycopg.types.array import ListBinaryDumper
from psycopg.types.string import TextLoader

CONNECT_SECONDS = 5

_LIBPQ_OPTIONS = {option.keyword.decode() for option in psycopg.pq.Conninfo.get_defaults()}
# By statement, since PgBouncer refuses most settings as startup parameters.
SET_SESSION = "SELECT set_config(name, value, false) FROM unnest(%s::text[], %s::text[]) AS s (name, value)"


class Blobs(list[bytes]):
    """An argument of type `bytea[]`, sent as it is. A plain list would go in hexadecimal."""


class Driver(psycopg.AsyncConnection[Any]):
    opened_at: float


def read_url(url: str) -> tuple[str, dict[str, Any], dict[str, str]]:
    """The address, libpq's options, and the URL's other parameters, which are settings such as `search_path`."""
    address, _, query = url.partition("?")
    given = dict(parse_qsl(query))
    if "database" in given:
        given["dbname"] = given.pop("database")
    options = {name: value for name, value in given.items() if name in _LIBPQ_OPTIONS}
    settings = {name: value for name, value in given.items() if name not in _LIBPQ_OPTIONS}
    options = {"connect_timeout": str(CONNECT_SECONDS), **options, "client_encoding": "UTF8"}
    return address, options, settings | {"timezone": "UTC"}


async def connect(url: str, session: Mapping[str, str], *, prepare: bool) -> Driver:
    address, options, settings = read_url(url)
    settings |= session
    driver = await Driver.connect(address, autocommit=True, prepare_threshold=0 if prepare else None, **options)
    driver.opened_at = time.monotonic()
    driver.adapters.register_loader("uuid", TextLoader)
    driver.adapters.register_dumper(Blobs, ListBinaryDumper)
    try:
        async with asyncio.timeout(CONNECT_SECONDS):
            await driver.execute(SET_SESSION, [list(settings), list(settings.values())])
    except BaseException as error:
        await driver.close()
        if isinstance(error, TimeoutError):
            raise psycopg.errors.ConnectionTimeout("no answer after logging in") from None
        raise
    return driver


def is_read_only(driver: Driver) -> bool:
    """Such a session stays read-only after the database is writable again, or after a failover."""
    return b"on" in map(driver.pgconn.parameter_status, (b"default_transaction_read_only", b"in_hot_standby"))
