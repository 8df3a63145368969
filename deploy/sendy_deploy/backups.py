"""A backup is a folder with a `pg_dump` of each database and, written last, a manifest."""

import hashlib
import json
import os
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

import psycopg
from psycopg import sql
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from sendy_common.db.session import APPLICATION_NAME, read_url
from sendy_deploy import services

MANIFEST = "manifest.json"
_OWN_NAME = "sendy backup"
_OLD_SCHEMA = "sendy_before_restore"  # the schema that keeps the old data until the new is in
# A table that only this service's database has, in every release.
_KNOWN_BY = {"intake": "jobs", "billing": "daily_usage", "suppression": "blocks", "webhooks": "endpoints"}


class BackupError(Exception):
    pass


def back_up(folder: Path, urls: Mapping[str, str]) -> dict[str, Any]:
    """Intake goes first, so that the others know of every grant and block behind its jobs. Returns the manifest."""
    dumps = {name: folder / f"{name}.dump" for name in services.WITH_DATABASE}
    if any(path.exists() for path in dumps.values()):
        raise BackupError(f"{folder} already holds a backup. Name a new folder, so that no good one is overwritten.")
    manifest: dict[str, Any] = {"time": datetime.now(UTC).isoformat(timespec="seconds"), "version": version("sendy")}
    drafts = {name: path.with_suffix(".part") for name, path in dumps.items()}
    folder.mkdir(0o700, parents=True, exist_ok=True)
    try:
        for name, draft in drafts.items():
            draft.touch(0o600)
            _run(name, urls[name], "pg_dump", "--format=custom", f"--file={draft}")
            _require_dump_of(name, draft)
        manifest["sha256"] = {name: _sha256(draft) for name, draft in drafts.items()}
        for name, draft in drafts.items():
            draft.rename(dumps[name])
    finally:
        for draft in drafts.values():
            draft.unlink(missing_ok=True)
    (folder / MANIFEST).write_text(json.dumps(manifest, indent=2) + "\n")
    return manifest


def check(folder: Path, names: Sequence[str]) -> None:
    """Dumps that were made by hand have no manifest."""
    try:
        sums = json.loads((folder / MANIFEST).read_text())["sha256"] if (folder / MANIFEST).exists() else {}
    except (ValueError, KeyError, TypeError):
        raise BackupError(f"{folder / MANIFEST} is not a manifest. To restore without its checks, remove it.") from None
    for name in names:
        dump = folder / f"{name}.dump"
        if not dump.is_file():
            raise BackupError(f"There is no {dump}. To restore only some databases, name their services.")
        if name in sums and sums[name] != _sha256(dump):
            raise BackupError(f"{dump} is damaged, or from another backup: its SHA-256 is not that in {MANIFEST}.")
        _require_dump_of(name, dump)


def has_data(name: str, url: str) -> bool:
    """Raises if Sendy is using the database."""
    with _connect(name, url) as connection:
        users = """SELECT FROM pg_stat_activity WHERE datname = current_database() AND usename IS NOT NULL
            AND application_name = ANY(%s) AND backend_type = 'client backend'"""
        if connection.execute(users, [[APPLICATION_NAME, ""]]).rowcount:
            raise BackupError(f"Something is connected to {name}'s database. Stop {name}, and any pooler, first.")
        return bool(connection.execute("SELECT FROM pg_tables WHERE schemaname = current_schema()").rowcount)


def restore(folder: Path, name: str, url: str) -> None:
    """What the database held is dropped only once the dump is in."""
    flags = ("--single-transaction", "--no-owner", "--no-privileges", str(folder / f"{name}.dump"))
    if not has_data(name, url):
        _run(name, url, "pg_restore", *flags)
        return
    with _connect(name, url) as connection:
        [(current,)] = connection.execute("SELECT current_schema()")
        names = {"current": sql.Identifier(current), "old": sql.Identifier(_OLD_SCHEMA)}

        def run(statements: str) -> None:
            connection.execute(sql.SQL(statements).format(**names))

        # A dump creates any schema but `public` itself.
        create = "; CREATE SCHEMA {current}" if current == "public" else ""
        run("ALTER SCHEMA {current} RENAME TO {old}" + create)
        try:
            _run(name, url, "pg_restore", *flags)
        except BaseException:
            run("DROP SCHEMA IF EXISTS {current} CASCADE; ALTER SCHEMA {old} RENAME TO {current}")
            raise
        run("DROP SCHEMA {old} CASCADE")


def _require_dump_of(name: str, dump: Path) -> None:
    listed = _run(name, None, "pg_restore", "--list", str(dump)).splitlines()
    if not any(words[3:4] == ["TABLE"] and words[5:6] == [_KNOWN_BY[name]] for words in map(str.split, listed)):
        raise BackupError(f"The dump for {name} has no table `{_KNOWN_BY[name]}`, so it is not of {name}'s database.")


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@contextmanager
def _connect(name: str, url: str) -> Iterator[psycopg.Connection[Any]]:
    address, options, settings = read_url(url)
    options["application_name"] = _OWN_NAME
    try:
        with psycopg.connect(address, autocommit=True, **options) as connection:
            for setting in settings.items():
                connection.execute("SELECT set_config(%s, %s, false)", setting)
            yield connection
    except psycopg.Error as error:
        raise BackupError(f"The database in {services.variable(name, 'DATABASE_URL')} refuses: {error}") from None


def _run(name: str, url: str | None, *command: str) -> str:
    """The password goes by the environment, since anyone on the machine can read a command line."""
    environment = dict(os.environ)
    if url:
        address, options, _ = read_url(url)
        parts: dict[str, Any] = conninfo_to_dict(address, **options | {"application_name": _OWN_NAME})
        if password := parts.pop("password", None):
            environment["PGPASSWORD"] = password
        command = (command[0], "--no-password", f"--dbname={make_conninfo(**parts)}", *command[1:])
    try:
        result = subprocess.run(command, env=environment, capture_output=True, text=True, errors="replace", check=False)
    except FileNotFoundError:
        raise BackupError(f"{command[0]} is not on PATH. Install Postgres's client, as new as the server.") from None
    if result.returncode:
        raise BackupError(f"{command[0]} failed for {name}: {result.stderr.strip()}")
    return result.stdout
