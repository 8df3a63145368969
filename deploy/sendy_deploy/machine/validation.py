"""Judges a data folder's settings as every part would, before any starts."""

import difflib
import importlib
import os
from concurrent.futures import ProcessPoolExecutor

from sendy_deploy.machine.folder import LISTENERS
from sendy_deploy.services import SERVICES, WITH_DATABASE, package, variable

DATABASE_URLS = [variable(service, "DATABASE_URL") for service in WITH_DATABASE]
_OF_COMMANDS = {"SENDY_BACKUPS", "SENDY_API_KEY", "SENDY_API_URL", "SENDY_ADMIN_URL"}
_WIRING = ("_ADDRESS", "_LISTEN")


def problems_of(settings: dict[str, str]) -> list[str]:
    """In a process of its own, so that the supervisor does not keep every service's libraries in memory."""
    with ProcessPoolExecutor(1) as pool:
        return pool.submit(_problems_of, settings).result()


def _problems_of(settings: dict[str, str]) -> list[str]:
    from pydantic import ValidationError

    from sendy_common.runtime.settings import problems_in
    from sendy_deploy import envoy

    kinds = [importlib.import_module(f"{package(service)}.settings").Settings for service in SERVICES]
    kinds.append(envoy.Settings)
    known = {f"SENDY_{name.upper()}" for kind in kinds for name in kind.model_fields} | _OF_COMMANDS
    wired = {name for name in known if name.endswith(_WIRING)} - LISTENERS.keys()
    problems = [f"{name}: is chosen by `sendy up`. Remove it" for name in sorted(wired & settings.keys())]
    for name in sorted(settings.keys() - known):
        likely = difflib.get_close_matches(name.upper(), known, 1, 0.8)
        if likely or name.startswith("SENDY_"):
            problems.append(f"{name}: is not a setting. " + (f"Write {likely[0]}" if likely else "Remove it"))
    if 0 < len(settings.keys() & DATABASE_URLS) < len(DATABASE_URLS):
        problems.append(f"set all or none of {', '.join(DATABASE_URLS)}")
    if "SENDY_HOSTNAME" not in settings:
        problems.append("SENDY_HOSTNAME: is not set")

    stand_ins = dict.fromkeys([*wired, "SENDY_KAFKA"], "127.0.0.1:9") | dict.fromkeys(DATABASE_URLS, "postgresql://own")
    for name in known:
        os.environ.pop(name, None)
    os.environ.update(stand_ins | settings)
    for kind in kinds:
        try:
            kind()
        except ValidationError as error:
            problems += problems_in(error)
    return list(dict.fromkeys(problems))
