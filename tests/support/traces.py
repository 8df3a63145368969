"""Searches all that a stack stores: every column of every table of every database, and the logs."""

import psycopg
from psycopg import sql
from pydantic import SecretStr

from sendy_common.secrets.sealing import sealer
from sendy_intake.jobs.body_cipher import unseal

_COLUMNS = """
    SELECT table_name, column_name, udt_name = 'bytea' FROM information_schema.columns
    JOIN information_schema.tables USING (table_schema, table_name)
    WHERE table_type = 'BASE TABLE' AND table_schema NOT IN ('pg_catalog', 'information_schema')
"""
_IN_BYTES = "position({data} IN {column}) > 0"
# The text of an array of bytes is in hex.
_IN_TEXT = "{column}::text ILIKE '%' || {text} || '%' OR strpos({column}::text, {hex}) > 0"


def traces_of(stack, *sought):
    """Where any of these is, as `database.table.column` or `log/part`. Each is text in lower case, or bytes."""
    return traces_in_tables(stack, *sought) | traces_in_logs(stack, *sought)


def traces_in_tables(stack, *sought):
    found = set()
    for (database,) in stack.sql("intake", "SELECT datname FROM pg_database WHERE NOT datistemplate"):
        with psycopg.connect(stack.database_url(database), autocommit=True, sslmode="disable") as connection:
            for table, column, is_bytes in connection.execute(_COLUMNS).fetchall():
                holds = sql.SQL(" OR ").join(_holds(column, is_bytes, each) for each in sought)
                query = sql.SQL("SELECT EXISTS (SELECT FROM {} WHERE {})").format(sql.Identifier(table), holds)
                if connection.execute(query).fetchone()[0]:
                    found.add(f"{database}.{table}.{column}")
    return found | _traces_in_bodies(stack, *sought)


def _traces_in_bodies(stack, *sought):
    """They are encrypted, so SQL cannot search them. Large ones are left to the tests that store them."""
    keys = sealer(SecretStr(stack.recall("secret_key")))
    rows = stack.sql("intake", "SELECT sealed_key, content FROM bodies WHERE octet_length(content) < 100000")
    found = any(_as_bytes(each) in unseal(keys, *row) for row in rows for each in sought)
    return {"intake.bodies.content"} if found else set()


def traces_in_logs(stack, *sought):
    logs = {f"log/{path.stem}": path.read_bytes().lower() for path in (stack.data / "log").glob("*.log")}
    return {name for name, log in logs.items() if any(_as_bytes(each) in log for each in sought)}


def _holds(column, is_bytes, sought):
    data = _as_bytes(sought)
    values = {"data": data, "hex": data.hex(), "text": sought if isinstance(sought, str) else data.hex()}
    return sql.SQL(_IN_BYTES if is_bytes else _IN_TEXT).format(column=sql.Identifier(column), **values)


def _as_bytes(sought):
    return sought.encode() if isinstance(sought, str) else sought
