"""What an operator's ordinary work does to a stack's Postgres. Each fault lasts for a `with` block."""

from contextlib import contextmanager, suppress

import psycopg

from sendy_deploy.services import WITH_DATABASE
from tests.support.waiting import eventually


def session(stack, database="postgres"):
    def connect():
        with suppress(psycopg.OperationalError):  # it is still recovering from a kill
            return psycopg.connect(stack.database_url(database), autocommit=True, sslmode="disable")

    return eventually(connect, seconds=90)


def drop_connections(operator, databases=WITH_DATABASE):
    """So that the services connect again, as their pools would in time."""
    operator.execute(
        "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = ANY(%s)", [list(databases)]
    )


@contextmanager
def changed_password(stack):
    with session(stack) as operator:
        operator.execute("ALTER ROLE sendy PASSWORD 'another'")
        try:
            drop_connections(operator)
            yield
        finally:
            operator.execute(f"ALTER ROLE sendy PASSWORD '{stack.recall('postgres_password')}'")


@contextmanager
def read_only(stack, databases=WITH_DATABASE):
    """Connections made meanwhile stay read-only afterwards, as do those to a demoted primary."""
    with session(stack) as operator:
        for database in databases:
            operator.execute(f"ALTER DATABASE {database} SET default_transaction_read_only = on")
        try:
            drop_connections(operator, databases)
            yield
        finally:
            for database in databases:
                operator.execute(f"ALTER DATABASE {database} RESET default_transaction_read_only")


@contextmanager
def missing_tables(stack):
    tables = {"intake": "job_events", "billing": "charges", "webhooks": "deliveries"}
    for database, table in tables.items():
        stack.sql(database, f"ALTER TABLE {table} RENAME TO elsewhere")
    try:
        yield
    finally:
        for database, table in tables.items():
            stack.sql(database, f"ALTER TABLE elsewhere RENAME TO {table}")


@contextmanager
def revoked_privilege(stack):
    """The stack's own role is a superuser, so the services are made to act as one that may only read."""
    with session(stack) as operator:
        operator.execute("DROP ROLE IF EXISTS limited; CREATE ROLE limited IN ROLE pg_read_all_data")
        operator.execute("ALTER ROLE sendy SET role = limited")
        try:
            drop_connections(operator)
            yield
        finally:
            operator.execute("GRANT pg_write_all_data TO limited; ALTER ROLE sendy RESET role")
            drop_connections(operator)
