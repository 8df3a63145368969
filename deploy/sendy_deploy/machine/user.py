"""The user whom Sendy runs as, which is never root."""

import os
import pwd
import subprocess
import sys
from pathlib import Path
from typing import NoReturn

from sendy_deploy.local import StartError


def find_or_make(name: str | None) -> pwd.struct_passwd:
    """Root gets the system user `sendy`, unless it names another. Anyone else gets themselves."""
    if os.geteuid():
        own = pwd.getpwuid(os.geteuid())
        if name not in (None, own.pw_name):
            raise StartError(f"Only root can set Sendy up for {name}. Run this with sudo, or leave --user out.")
        return own
    try:
        return pwd.getpwnam(name or "sendy")
    except KeyError:
        if name:
            raise StartError(f"There is no user {name}. Make it, or leave --user out.") from None
    subprocess.run(["useradd", "--system", "--user-group", "--shell=/usr/sbin/nologin", "sendy"], check=True)
    return pwd.getpwnam("sendy")


def require_able(user: pwd.struct_passwd, data: Path) -> None:
    """For root to ask, before it hands the work over."""
    if user.pw_uid == 0:
        raise StartError(f"Sendy does not run as root. Give {data} to another user, as `sendy init` does.")

    def can(*command: str | Path) -> bool:
        return subprocess.run([*_as(user), *command], cwd="/", capture_output=True, check=False).returncode == 0

    if not can(sys.executable, "-c", "import sendy_cli"):
        raise StartError(
            f"The user {user.pw_name} cannot run {Path(sys.executable).resolve()} with Sendy. "
            "Install Python and Sendy outside any private folder, such as in /opt/sendy."
        )
    above = next(each for each in data.parents if each.exists())
    if not can("test", "-x", above):
        raise StartError(f"The user {user.pw_name} cannot enter {above}. Keep the data elsewhere, with --data.")


def become(user: pwd.struct_passwd) -> None:
    os.setgroups([])
    os.setgid(user.pw_gid)
    os.setuid(user.pw_uid)


def start_again_as(user: pwd.struct_passwd, *arguments: str) -> NoReturn:
    """Replaces this process with a `sendy` that keeps one of root's rights: to listen on ports below 1024."""
    low_ports = ["--inh-caps=+net_bind_service", "--ambient-caps=+net_bind_service"]
    os.execvp("setpriv", [*_as(user), *low_ports, sys.executable, "-m", "sendy_cli", *arguments])


def _as(user: pwd.struct_passwd) -> list[str]:
    return ["setpriv", f"--reuid={user.pw_uid}", f"--regid={user.pw_gid}", "--init-groups", "--no-new-privs"]
