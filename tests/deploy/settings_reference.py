"""Writes docs/settings.md from the settings classes."""

import importlib
from collections import defaultdict
from typing import Literal, get_args, get_origin

from sendy_deploy import envoy
from sendy_deploy.services import SERVICES, package

CLASSES = {name: importlib.import_module(f"{package(name)}.main").Settings for name in SERVICES}
CLASSES["envoy-config"] = envoy.Settings

_OPENING = """\
# Settings

Settings are environment variables. An empty one counts as not set, and a process ignores those that it does not use,
so all can share one file. A service with a missing or bad setting names it and exits with status 78.

`*_LISTEN` is `host:port`. `*_ADDRESS` and `SENDY_KAFKA` are one or more of those, between commas. The three secrets
need 24 characters or more. `sendy migrate` reads only the database URLs. `sendy dev` fills in all that is required,
chooses the addresses and ports itself, and passes the rest on.

This page is generated from the code by `REGENERATE=1 .venv/bin/pytest tests/deploy/test_settings.py`.
"""

_CLOSING = """
## Clients and the local stack

`sendy dev` writes all but the last four to the file `env` in its data folder, with `SENDY_ADMIN_KEY` and `SENDY_KAFKA`.

| variable | meaning |
|---|---|
| `SENDY_API_URL` | The public listener, with no path. For an account's `sendy` commands. |
| `SENDY_API_KEY` | The account's key, for the same. If it is set, `sendy dev` makes it a key of its first account. |
| `SENDY_ADMIN_URL` | The operator's listener, with no path. For the operator's commands, with `SENDY_ADMIN_KEY`. |
| `SENDY_CONSOLE_URL` | The local stack's console for accounts. |
| `SENDY_INBOX_URL` | Its inbox. |
| `SENDY_SMTP_PORT` | Its SMTP port. |
| `SENDY_SMTPS_PORT` | Its SMTP port with implicit TLS. |
| `SENDY_BOUNCE_PORT` | Its port for bounce mail. |
| `SENDY_CACHE` | Where fetched programs are kept, in place of `~/.cache/sendy` (root: `/var/cache/sendy`). |
| `SENDY_DATA` | The folder of `sendy init`, as `sendy --data` gives it. A command takes its settings from there. |
| `SENDY_BACKUPS` | In that folder's settings: where `sendy doctor` looks for backups. |
| `SSL_CERT_FILE` | A CA file for the `sendy` commands, if your certificate is from a private CA. |
"""


def required(process):
    return [f"SENDY_{name.upper()}" for name, field in CLASSES[process].model_fields.items() if field.is_required()]


def reference():
    readers = defaultdict(list)
    for process, settings in CLASSES.items():
        for name, field in settings.model_fields.items():
            readers[_row(name, field)].append(process)
    lines = ["\n## Shared\n", "| variable | default | meaning | read by |", "|---|---|---|---|"]
    lines += [f"{row} {_names(names)} |" for row, names in sorted(readers.items()) if len(names) > 1]
    for process in CLASSES:
        lines += [f"\n## {process}\n", "| variable | default | meaning |", "|---|---|---|"]
        lines += [row for row, names in readers.items() if names == [process]]
    return _OPENING + "\n".join(lines) + "\n" + _CLOSING


def _names(processes):
    return ", ".join(processes).replace(", ".join(SERVICES), "every service")


def _row(name, field):
    assert field.description, f"The setting {name} needs a description"
    if field.is_required():
        default = "**required**"
    elif field.default_factory or field.default in (None, "", []):
        default = ""
    else:
        default = f"`{field.default}`".replace("`False`", "`false`").replace("`True`", "`true`")
    literals = [kind for kind in (field.annotation, *get_args(field.annotation)) if get_origin(kind) is Literal]
    choices = "".join(f" One of {', '.join(f'`{each}`' for each in get_args(kind))}." for kind in literals)
    return f"| `SENDY_{name.upper()}` | {default} | {field.description}{choices} |"
