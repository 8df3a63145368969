"""Builds the image, and runs the Compose file by the docs until mail has gone. `make test-containers` runs this."""

import json
import os
import re
import shutil
import tempfile
from pathlib import Path

import pytest
from dotenv import dotenv_values

from sendy_deploy.certificates import write_self_signed
from sendy_deploy.local.programs import find_programs
from sendy_deploy.services import SERVICES, WITH_DATABASE, variable
from tests.containers.engine import Engine
from tests.support.checkout import ROOT, block, follow
from tests.support.stack import SENDY
from tests.support.waiting import eventually

pytestmark = pytest.mark.timeout(1800)

# The provider, and a resolver that is not there.
OVERRIDE = 'services: {relay: {image: relay, ports: ["127.0.0.1:8025:8025"]}}'
SETTINGS = "SENDY_PROVIDERS=smtp://relay:1025\nSENDY_DNS_SERVER=127.0.0.1:9\n"


class Site:
    def __init__(self, engine):
        self.engine, self.folder = engine, engine.scratch / "compose"
        shutil.copytree(ROOT / "deploy/compose", self.folder, ignore=shutil.ignore_patterns(".env", "tls"))
        follow("deployment.md", "Secrets", "Compose", cwd=self.folder)
        with (self.folder / ".env").open("a") as file:
            file.write(SETTINGS)
        self.secrets = dotenv_values(self.folder / ".env")
        self.cert = self.folder / "tls/tls.crt"
        write_self_signed(self.cert, self.folder / "tls/tls.key")
        for name in ("tls.crt", "tls.key"):
            shutil.chown(self.folder / "tls" / name, 10001)
        (self.folder / "compose.override.yaml").write_text(OVERRIDE)

    def compose(self, *arguments):
        return self.engine.run(self.engine.compose, f"--project-directory={self.folder}", *arguments)

    def curl(self, *arguments, **options):
        command = ["curl", "--silent", "--show-error", "--fail-with-body", "--max-time", "60", "--cacert", self.cert]
        return self.engine.run(*command, *arguments, **options)

    def call(self, key, path, *options, port=443):
        authorized = ("--header", f"Authorization: Bearer {key}")
        return json.loads(self.curl(f"https://127.0.0.1:{port}/v1{path}", *authorized, *options))

    def first_account(self):
        variables = self.secrets | {"SENDY_ADMIN_URL": "https://127.0.0.1:8081", "CURL_CA_BUNDLE": str(self.cert)}
        output = self.engine.run(
            "bash", "-euo", "pipefail", "-c", block("deployment.md", "The first account"), env=variables
        )
        return re.search(r'"secret": ?"(.+?)"', output)[1]

    def has_published_to_kafka(self):
        return not self.call(self.secrets["SENDY_ADMIN_KEY"], "/admin/queue", port=8081)["unpublished_events"]

    def relayed(self):
        return {each["Subject"] for each in json.loads(self.curl("http://127.0.0.1:8025/api/v1/messages"))["messages"]}


@pytest.fixture(scope="module")
def site():
    with tempfile.TemporaryDirectory() as scratch:  # a short path, for the sockets in it
        engine = Engine(Path(scratch))
        engine.build_stand_ins()
        engine.build_sendy()
        with engine.serving():
            site = Site(engine)
            try:
                site.compose("up", "--detach", "--no-build", "--pull=never")
                eventually(lambda: site.curl("https://127.0.0.1/healthz"), seconds=300, every=2)
                yield site
            finally:
                print(site.compose("logs", "--tail=15"))


@pytest.fixture(scope="module")
def key(site):
    return eventually(site.first_account, seconds=180, every=2)


def test_mail_goes_by_https_and_by_both_smtp_ports_and_is_charged(site, key):
    email = json.dumps({"from": "hi@shop.example", "to": "ada@example.org", "subject": "https", "text": "Hello"})
    site.call(key, "/emails", "--header", "Idempotency-Key: 1", "--json", email)
    for scheme, port in ("smtp", 587), ("smtps", 465):
        envelope = ("--mail-from", "hi@shop.example", "--mail-rcpt", "ada@example.org", "--upload-file", "-")
        message = f"From: hi@shop.example\r\nSubject: {scheme}\r\n\r\nHello\r\n"
        url = f"{scheme}://127.0.0.1:{port}"
        eventually(lambda: site.curl(url, "--ssl-reqd", "--user", f"any:{key}", *envelope, input=message) == "", 120, 2)  # noqa: B023

    eventually(lambda: site.relayed() == {"https", "smtp", "smtps"}, seconds=180, every=1)
    settled = {"available": 997, "reserved": 0}
    eventually(lambda: site.call(key, "/credits") == settled, 180, 1)
    eventually(site.has_published_to_kafka, seconds=180, every=1)


def test_the_console_and_the_bounce_port_answer_and_every_container_is_healthy(site):
    assert "Sign in" in eventually(lambda: site.curl("--location", "https://127.0.0.1:8443/"), seconds=120, every=2)
    assert eventually(lambda: site.curl("smtp://127.0.0.1:25", "--request", "NOOP"), 120, 2).startswith("250")

    def all_are_healthy():
        healthy = site.engine.run("podman", "ps", "--filter=health=healthy", "--format={{.Names}}").split()
        assert len(healthy) == 13, healthy  # Postgres, and one or two of each service
        return True

    eventually(all_are_healthy, seconds=120, every=2)


def test_a_backup_restores_from_the_host_and_is_repaired_from_kafka(site, key):
    password = site.secrets["POSTGRES_PASSWORD"]
    env = {variable(name, "DATABASE_URL"): f"postgresql://sendy:{password}@127.0.0.1/{name}" for name in WITH_DATABASE}
    env |= {"SENDY_KAFKA": "127.0.0.1:9094", "PATH": f"{find_programs().postgres_bin}:{os.environ['PATH']}"}
    backup = site.engine.scratch / "backup"
    site.engine.run(*SENDY, "backup", backup, env=env)
    site.call(key, "/streams", "--json", json.dumps({"name": "news", "kind": "bulk"}))
    site.call(key, "/templates", "--json", json.dumps({"name": "not-in-kafka", "subject": "Hi", "text": "Hi"}))
    eventually(site.has_published_to_kafka, seconds=180, every=1)
    site.compose("stop", *SERVICES)
    site.engine.run(*SENDY, "restore", backup, "--yes", env=env)
    site.compose("start", *SERVICES)
    assert eventually(lambda: site.call(key, "/templates"), seconds=180, every=2)["data"] == []
    assert site.call(key, "/streams/news")["kind"] == "bulk"
    assert len(site.relayed()) == 3
