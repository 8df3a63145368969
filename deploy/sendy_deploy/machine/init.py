"""`sendy init`: makes the data folder, its first account and a systemd unit. It starts nothing for good."""

import asyncio
import os
import pwd
import re
import secrets
import shlex
import sys
import tempfile
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2

from sendy_common.errors import SendyError
from sendy_common.fields.addresses import parse_domain
from sendy_common.runtime.settings import refuse
from sendy_deploy.certificates import write_self_signed
from sendy_deploy.local import StartError
from sendy_deploy.local.first_account import call, ensure_first_account
from sendy_deploy.local.home import Home, write_private
from sendy_deploy.local.programs import cache_folder
from sendy_deploy.machine import user
from sendy_deploy.machine.folder import DEFAULTS, USUAL_PATH, Folder
from sendy_deploy.machine.up import fetch_programs, stack_of
from sendy_deploy.machine.validation import problems_of
from sendy_deploy.services import WITH_DATABASE

CREDITS = 1_000_000
SECRETS = ("SENDY_SERVICE_TOKEN", "SENDY_ADMIN_KEY", "SENDY_SECRET_KEY")
SYSTEM_UNIT = Path("/etc/systemd/system/sendy.service")

_TEMPLATES = jinja2.Environment(undefined=jinja2.StrictUndefined, trim_blocks=True, keep_trailing_newline=True)
_TEMPLATES.filters["shell"] = lambda word: shlex.quote(str(word))
# As systemd reads one word.
_TEMPLATES.filters["word"] = lambda word: '"' + re.sub(r'["\\]', r"\\\g<0>", str(word)).replace("%", "%%") + '"'


@dataclass
class Wishes:
    hostname: str
    providers: list[str]
    domain: str | None
    cert: Path | None
    key: Path | None
    user: str | None
    settings: list[str]  # each NAME=value


def init(folder: Folder, wishes: Wishes) -> str:
    """Returns the steps that are left. If it is cut short, it can be run again."""
    hostname = _domain_name("--hostname", wishes.hostname)
    above = hostname.partition(".")[2]
    domain = _domain_name("--domain", wishes.domain or (above if "." in above else hostname))
    chosen = {
        "SENDY_HOSTNAME": hostname,
        "SENDY_PROVIDERS": ",".join(wishes.providers),
        "SENDY_BOUNCE_DOMAIN": f"bounces.{domain}",
    } | dict(map(_setting, wishes.settings))
    chosen = {name: value for name, value in chosen.items() if value}
    try:
        _require_unused(folder)
        certificate = _check(folder, chosen, wishes)
        owner = user.find_or_make(wishes.user)
        if os.geteuid() == 0:
            user.require_able(owner, folder.path)
        fetch_programs(chosen)
        _write_folder(folder, chosen, certificate)
        unit = _write_unit(folder, owner)
    except OSError as error:
        raise StartError(
            f"Cannot use {error.filename}: {error.strerror}. Run this with sudo, or pass --data."
        ) from None

    os.environ["SENDY_CACHE"] = str(cache_folder())
    os.chdir(folder.path)
    if was_root := os.geteuid() == 0:
        for path in (folder.path, *folder.path.rglob("*")):
            os.chown(path, owner.pw_uid, owner.pw_gid, follow_symlinks=False)
        user.become(owner)
    os.umask(0o077)
    records = _make_first_account(folder, domain)
    steps = _render(
        "steps.txt",
        folder=folder,
        settings=folder.settings(),
        domain=domain,
        records=records,
        credits=CREDITS,
        unit=unit,
        is_installed=unit == SYSTEM_UNIT,
        is_self_signed=not wishes.cert,
        owner=owner.pw_name,
        sudo="sudo " if was_root else "",
        data="" if folder.path == USUAL_PATH else f" --data {shlex.quote(str(folder.path))}",
    )
    write_private(folder.path / "first-steps.txt", steps)
    return steps


def _domain_name(option: str, text: str) -> str:
    try:
        return parse_domain(option, text)
    except SendyError as error:
        raise StartError(error.message) from None


def _setting(text: str) -> tuple[str, str]:
    if not (match := re.fullmatch(r"(\w+)=(.*)", text.strip())):
        raise StartError("Write each --set as NAME=value, on one line.")
    return match[1], match[2]


def _require_unused(folder: Folder) -> None:
    if (folder.path / "first-steps.txt").exists():
        raise StartError(f"{folder.path} is set up already. Edit {folder.settings_file}, or pass another --data.")
    if not folder.secrets_file.exists() and any(each.name != "lost+found" for each in folder.path.glob("*")):
        raise StartError(f"{folder.path} holds other files. Pass an empty folder as --data.")


def _check(folder: Folder, chosen: dict[str, str], wishes: Wishes) -> dict[str, bytes]:
    """Before anything is made. Returns the certificate's two files, by their path in the folder."""
    if bool(wishes.cert) != bool(wishes.key):
        raise StartError("Give both --cert and --key, or neither for a self-signed certificate.")
    with tempfile.TemporaryDirectory() as scratch:
        cert, key = wishes.cert or Path(scratch, "cert"), wishes.key or Path(scratch, "key")
        if not wishes.cert:
            write_self_signed(cert, key, chosen["SENDY_HOSTNAME"])
        pair = {"SENDY_TLS_CERT": str(cert.absolute()), "SENDY_TLS_KEY": str(key.absolute())}
        if problems := problems_of(folder.completed(dict.fromkeys(SECRETS, "x" * 32) | pair | chosen)):
            refuse(*problems)
        return {DEFAULTS[name]: Path(path).read_bytes() for name, path in pair.items()}


def _write_folder(folder: Folder, chosen: dict[str, str], certificate: dict[str, bytes]) -> None:
    folder.path.mkdir(parents=True, exist_ok=True)
    folder.path.chmod(0o700)
    if not folder.secrets_file.exists():
        lines = ["# Keep a copy of this file apart from your backups, which cannot be read without SENDY_SECRET_KEY."]
        lines += [f"{name}={secrets.token_hex(32)}" for name in SECRETS]
        write_private(folder.secrets_file, "\n".join(lines) + "\n")
    for name in ("tls", "backups"):
        (folder.path / name).mkdir(exist_ok=True)
    for name, content in certificate.items():
        (folder.path / name).touch(0o600)
        (folder.path / name).write_bytes(content)
    quoted = {name: _quoted(value) for name, value in chosen.items()}
    write_private(
        folder.settings_file, _render("sendy.env", chosen=quoted, defaults=DEFAULTS, with_database=WITH_DATABASE)
    )


def _quoted(value: str) -> str:
    return "'" + re.sub(r"['\\]", r"\\\g<0>", value) + "'" if re.search(r"""[\s'"#]""", value) else value


def _write_unit(folder: Folder, owner: pwd.struct_passwd) -> Path:
    """Only the usual folder gets the machine's one unit named `sendy`."""
    unit = SYSTEM_UNIT if os.geteuid() == 0 and folder.path == USUAL_PATH else folder.path / "sendy.service"
    # The same PATH finds the same major version of Postgres.
    environment = {"PATH": os.environ["PATH"], "SENDY_CACHE": cache_folder()}
    unit.write_text(
        _render("sendy.service", user=owner.pw_name, python=sys.executable, data=folder.path, environment=environment)
    )
    return unit


def _make_first_account(folder: Folder, domain: str) -> list[dict[str, Any]]:
    """Through the API, which is up for a moment on loopback alone. Returns the domain's DNS records."""
    home, records = Home(folder.path, free_ports=True), []
    private = {
        f"SENDY_ENVOY_{name.upper()}_LISTEN": home.address(f"init-{name}") for name in ("api", "admin", "console")
    }
    settings = folder.settings() | private | {"SENDY_TLS_CERT": "", "SENDY_TLS_KEY": ""}
    stack = stack_of(folder, home, settings)

    async def make() -> None:
        await stack.start_servers(kafka=False)
        await stack.start_services(("intake", "billing"))
        admin = f"http://{home.address('init-admin')}"
        key = await ensure_first_account(home, admin, settings["SENDY_ADMIN_KEY"], domain, CREDITS)
        if "SENDY_API_KEY" not in settings:
            with folder.secrets_file.open("a") as file:
                file.write(f"# The first account's key.\nSENDY_API_KEY={key}\n")
        url = f"http://{home.address('init-api')}/v1/domains"
        await call("POST", url, key, name=domain)
        records.extend(
            next(each for each in (await call("GET", url, key))["data"] if each["name"] == domain)["records"]
        )

    print("Making the databases and the first account", flush=True)
    asyncio.run(stack.run(make()))
    if not records:
        raise StartError("Stopped before the end. Run the same command again.")
    return records


def _render(name: str, **values: object) -> str:
    return _TEMPLATES.from_string((files("sendy_deploy.machine") / f"{name}.j2").read_text()).render(values)
