"""The migrations build exactly the schema that the code expects, and hold up nobody while they do."""

import ast
import importlib
import re
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
from sqlalchemy import Executable, NullPool, create_engine, inspect

from sendy_common import migrations
from sendy_common.fields import new_id
from sendy_deploy import services, upgrade
from tests.support.checkout import ROOT, assert_fresh, run
from tests.support.stack import SENDY, clean_environment
from tests.support.waiting import eventually

# From the catalogue, since pg_dump's text changes with its version.
SCHEMA = """
    WITH tables AS (SELECT * FROM pg_class WHERE relnamespace = 'public'::regnamespace AND relkind = 'r')
    SELECT line FROM (
        SELECT relname, 0, '', E'\\n' || relname || coalesce(' WITH ' || array_to_string(reloptions, ', '), '')
        FROM tables
        UNION ALL
        SELECT relname, attnum, '', concat_ws(' ', '   ', attname, format_type(atttypid, atttypmod),
            CASE WHEN attnotnull THEN 'NOT NULL' END, 'DEFAULT ' || pg_get_expr(adbin, adrelid),
            CASE WHEN attidentity <> '' THEN 'IDENTITY' END, CASE attstorage WHEN 'e' THEN 'STORAGE EXTERNAL' END)
        FROM tables JOIN pg_attribute ON attrelid = tables.oid AND attnum > 0 AND NOT attisdropped
            LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
        UNION ALL
        SELECT relname, 2000, conname,
            '    CONSTRAINT ' || conname || ' ' || replace(pg_get_constraintdef(c.oid, true), E'\\n', E'\\n        ')
        FROM tables JOIN pg_constraint c ON conrelid = tables.oid AND contype <> 'n'
        UNION ALL
        SELECT relname, 3000, indexrelid::regclass::text, '    ' || pg_get_indexdef(indexrelid, 0, true)
        FROM tables JOIN pg_index ON indrelid = tables.oid
        WHERE indexrelid NOT IN (SELECT conindid FROM pg_constraint)
        UNION ALL
        SELECT relname, 4000, tgname, '    ' || pg_get_triggerdef(t.oid, true)
        FROM tables JOIN pg_trigger t ON tgrelid = tables.oid AND NOT tgisinternal
        UNION ALL
        SELECT 'zz', 0, proname, E'\\n' || pg_get_functiondef(oid)
        FROM pg_proc WHERE pronamespace = 'public'::regnamespace
    ) lines (relation, position, name, line)
    WHERE relation <> 'alembic_version' ORDER BY relation, position, name
"""


def at_first_release(postgres):
    url = postgres.new_database()
    with psycopg.connect(url) as connection:
        connection.execute((services.revisions("intake") / "0001_initial.sql").read_text())
        connection.execute("CREATE TABLE alembic_version AS SELECT '0001' AS version_num")
    return url


def schema_of(postgres, url):
    return run(postgres.programs.postgres_bin / "psql", url, "--no-psqlrc", "-At", "-c", SCHEMA)


def sessions(url, condition):
    with psycopg.connect(url, application_name="psql") as connection:
        query = f"SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND ({condition})"
        return connection.execute(query).fetchone()[0]


@pytest.mark.slow
def test_two_migrations_at_once_both_succeed(postgres):
    url = at_first_release(postgres)
    environment = clean_environment() | {"SENDY_INTAKE_DATABASE_URL": url}
    with psycopg.connect(url, application_name="psql") as rival:
        rival.execute("LOCK jobs")  # so that both runners are under way before either can finish
        runners = [subprocess.Popen([*SENDY, "migrate", "intake"], env=environment) for _ in range(2)]
        eventually(lambda: sessions(url, "application_name = 'sendy migrate'") == 2, seconds=60)

    assert [runner.wait(120) for runner in runners] == [0, 0]


def test_a_migration_that_waits_for_a_table_lets_other_queries_through(postgres):
    url = at_first_release(postgres)
    with ThreadPoolExecutor() as threads:
        with psycopg.connect(url) as long_reader, psycopg.connect(url, autocommit=True) as other:
            long_reader.execute("SELECT FROM jobs")
            migration = threads.submit(services.migrate, "intake", url)
            eventually(lambda: sessions(url, "wait_event_type = 'Lock'"), every=0.01)

            other.execute("SET statement_timeout = '10s'")
            other.execute("SELECT FROM jobs")
            assert not migration.done()
        migration.result()

    assert schema_of(postgres, url) == schema_of(postgres, postgres.url("intake"))


def test_an_index_build_that_was_cut_short_is_done_again_and_no_table_is_rewritten(postgres):
    url = at_first_release(postgres)
    files = "SELECT relname, relfilenode FROM pg_class WHERE relnamespace = 'public'::regnamespace AND relkind = 'r'"
    with ThreadPoolExecutor() as threads, psycopg.connect(url, autocommit=True) as operator:
        before = set(operator.execute(files))
        with psycopg.connect(url) as old_snapshot:
            old_snapshot.isolation_level = psycopg.IsolationLevel.REPEATABLE_READ
            old_snapshot.execute("SELECT 1")
            migration = threads.submit(services.migrate, "intake", url)
            eventually(lambda: sessions(url, "query ~ '^CREATE INDEX CONCURRENTLY' AND wait_event_type = 'Lock'"))
            operator.execute("SELECT pg_cancel_backend(pid) FROM pg_stat_progress_create_index")
            assert migration.exception()

        services.migrate("intake", url)

        assert not operator.execute("SELECT FROM pg_index WHERE NOT indisvalid").fetchall()
        assert before <= set(operator.execute(files))
    assert schema_of(postgres, url) == schema_of(postgres, postgres.url("intake"))


@pytest.mark.parametrize("service", services.WITH_DATABASE)
def test_the_migrations_build_the_schema_on_record(postgres, service):
    heading = f"What {service}'s migrations build. Generated by tests/deploy/test_migrations.py.\n"
    assert_fresh(ROOT / "services" / service / "schema.txt", heading + schema_of(postgres, postgres.url(service)))


@pytest.mark.parametrize("service", services.WITH_DATABASE)
def test_the_declared_tables_are_those_that_the_migrations_build(postgres, service):
    engine = create_engine(postgres.url(service).replace("://", "+psycopg://"), poolclass=NullPool)
    built = {
        (table, column["name"], column["type"].compile(engine.dialect), column["nullable"])
        for (_, table), columns in inspect(engine).get_multi_columns().items()
        for column in columns
        if table != "alembic_version"
    }
    declared = {
        (table.name, column.name, column.type.compile(engine.dialect), column.nullable)
        for table in importlib.import_module(f"{services.package(service)}.tables").metadata.tables.values()
        for column in table.columns
    }

    assert declared == built


def text_statements(service):
    """The SQL text that a service runs. Text that cannot be worked out from the source raises."""
    package = services.revisions(service).parent
    for path in package.rglob("*.py"):
        if path.parent.name != "migrations":
            module = importlib.import_module(".".join(path.relative_to(package.parent).with_suffix("").parts))
            for function in ast.walk(ast.parse(path.read_text())):
                if isinstance(function, ast.AsyncFunctionDef):
                    yield from ((f"{path}:{line}", text) for line, text in text_in(function, dict(vars(module))))


def text_in(function, names):
    for node in sorted((node for node in ast.walk(function) if hasattr(node, "lineno")), key=lambda node: node.lineno):
        match node:
            case ast.Assign([ast.Name(name)], ast.Constant(str()) | ast.JoinedStr() as text):
                names[name] = text
            case ast.Call(ast.Attribute(attr="fetch" | "fetchrow" | "fetchval" | "execute"), [statement, *_]):
                known = isinstance(statement, ast.Name) and statement.id in names
                if known or isinstance(statement, ast.Constant | ast.JoinedStr | ast.BinOp):
                    value = evaluated(statement, names)
                    if not isinstance(value, Executable):
                        yield node.lineno, value


def evaluated(expression, names):
    used = {node.id: names[node.id] for node in ast.walk(expression) if isinstance(node, ast.Name) and node.id in names}
    values = {name: evaluated(value, names) if isinstance(value, ast.AST) else value for name, value in used.items()}
    return eval(ast.unparse(expression), values)


@pytest.mark.parametrize("service", services.WITH_DATABASE)
def test_postgres_accepts_every_text_statement_and_each_names_its_columns(postgres, service):
    found = dict(text_statements(service))
    with psycopg.connect(postgres.url(service), autocommit=True) as connection:
        for text in (each for each in found.values() if "CREATE TEMPORARY TABLE" in each):
            connection.execute(text.replace("ON COMMIT DROP", ""))
        refusals = {place: connection.pgconn.prepare(b"", text.encode()).error_message for place, text in found.items()}

    assert found
    assert {place: refusal for place, refusal in refusals.items() if refusal} == {}
    assert [place for place, text in found.items() if re.search(r"(SELECT|RETURNING|,)\s+\*|\.\*", text)] == []


def test_text_that_is_built_from_arguments_fails_that_check():
    [function] = ast.parse('async def f(db, x):\n query = f"SELECT {x}"\n await db.fetch(query)').body

    with pytest.raises(NameError):
        list(text_in(function, {}))


@pytest.mark.parametrize("cut_at", ["balances", "billing"])
def test_an_upgrade_that_was_cut_short_moves_each_balance_once(postgres, tmp_path, monkeypatch, cut_at):
    urls, rich, short = {name: postgres.new_database() for name in ("intake", "billing")}, new_id(), new_id()
    for name, last in (("intake", "0010"), ("billing", "0003")):
        released = shutil.copytree(services.revisions(name), tmp_path / name)
        for later in (path for path in released.glob("0*") if path.name[:4] > last):
            later.unlink()
        migrations.migrate(urls[name], released)
    with psycopg.connect(urls["intake"]) as intake, psycopg.connect(urls["billing"]) as billing:
        intake.execute(f"""
            INSERT INTO accounts (id, name) VALUES ('{rich}', ''), ('{short}', '');
            INSERT INTO jobs (id, email_id, account_id, recipient, recipient_key, size_bytes, next_attempt_at,
                created_at, updated_at)
            SELECT gen_random_uuid(), id, id, '', '', 1, now(), now(), now() FROM accounts, generate_series(1, 3)""")
        billing.execute(f"""
            INSERT INTO balances (account_id) VALUES ('{rich}'), ('{short}');
            INSERT INTO grants VALUES ('{new_id()}', '{rich}', 9, 'a'), ('{new_id()}', '{rich}', -2, 'b'),
                ('{new_id()}', '{short}', 1, 'a');
            INSERT INTO low_levels VALUES ('{rich}', 4);
            INSERT INTO account_outbox (account_id, events) VALUES ('{rich}', '{{one,two}}')""")

    with monkeypatch.context() as patch, pytest.raises(upgrade.UpgradeError):
        migrate = services.migrate
        if cut_at == "balances":
            patch.setattr(upgrade, "new_id", lambda: "not an id")
        else:
            patch.setattr(services, "migrate", lambda name, url: migrate(name, url + "x" * (name == "billing")))
        list(upgrade.upgrade(["intake"], urls.get))
    assert list(upgrade.upgrade(["billing"], urls.get)) == ["intake", "billing"]

    with psycopg.connect(urls["intake"]) as intake:
        balances = intake.execute("SELECT granted, taken, low_at FROM balances ORDER BY account_id").fetchall()
        assert balances == [(7, 3, 4), (3, 3, None)]
        assert intake.execute("SELECT events FROM account_outbox").fetchall() == [([b"one", b"two"],)]
        assert intake.execute("SELECT amount FROM grants WHERE reference = %s", [upgrade.LOAN]).fetchall() == [(2,)]
