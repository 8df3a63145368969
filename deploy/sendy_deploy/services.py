"""The Python services, and how to start and migrate each."""

import importlib
import os
from importlib.util import find_spec
from pathlib import Path

SERVICES = (
    "intake",
    "billing",
    "suppression",
    "dispatcher",
    "smtp-edge",
    "webhooks",
    "console",
)
WITH_DATABASE = ("intake", "billing", "suppression", "webhooks")


def package(service: str) -> str:
    return f"sendy_{service.replace('-', '_')}"


def variable(service: str, suffix: str) -> str:
    return f"SENDY_{service.replace('-', '_').upper()}_{suffix}"


def serve(service: str) -> None:
    # gRPC reads these as it loads. No service forks, and its own log lines are not JSON.
    os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")
    os.environ.setdefault("GRPC_VERBOSITY", "ERROR")
    from sendy_common.rpc.process import run

    main = importlib.import_module(f"{package(service)}.main")
    run(service, main.Settings, main.start)


def revisions(service: str) -> Path:
    spec = find_spec(package(service))
    assert spec and spec.origin
    return Path(spec.origin).parent / "migrations"


def migrate(service: str, url: str) -> None:
    from sendy_common import migrations

    migrations.migrate(url, revisions(service))
