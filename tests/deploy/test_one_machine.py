"""`sendy init`, `up` and `doctor`, from an empty folder and by the printed steps."""

import asyncio
import json
import os
import re
import shlex
import shutil
import signal
import smtplib
import socket
import ssl
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

import httpx
import psycopg
import pytest

from sendy_deploy.certificates import write_self_signed
from sendy_deploy.local import StartError, supervisor
from sendy_deploy.local.home import free_port
from sendy_deploy.machine.folder import LISTENERS, Folder
from tests.support.checkout import ROOT, run
from tests.support.dns_server import DnsServer
from tests.support.provider import Provider
from tests.support.signatures import verifies
from tests.support.stack import SENDY, clean_environment
from tests.support.waiting import eventually

HOSTNAME = "mail.shop.example"
IS_ROOT = os.geteuid() == 0


def installed_for_all():
    """A prefix for root's commands, under which other users can run this Python and checkout, as if from /opt.

    In a mount namespace of its own, each private folder above them is replaced by one that holds only them.
    """
    needed = [Path(sys.base_prefix).resolve(), ROOT.resolve()] if IS_ROOT else []
    hidden = {path: above for path in needed for above in path.parents if not above.stat().st_mode & 0o001}
    steps = [f"mount -t tmpfs -o mode=755 none {shlex.quote(str(above))}" for above in set(hidden.values())]
    for number, path in enumerate(map(shlex.quote, map(str, hidden)), 3):
        steps = [f"exec {number}<{path}", *steps, f"mkdir -p {path}", f"mount -c --rbind /proc/$$/fd/{number} {path}"]
    return ["unshare", "--mount", "sh", "-ec", "; ".join([*steps, 'exec "$@"']), "sh"] if hidden else []


class Machine:
    def __init__(self, scratch, provider, dns):
        self.scratch, self.provider, self.dns = scratch, provider, dns
        self.folder = Folder(scratch / "the data")
        self.ports = {name: free_port() for name in LISTENERS}
        self.cert = self.folder.path / "tls/fullchain.pem"

    def command(self, *arguments):
        return [*installed_for_all(), *SENDY, *map(str, arguments)]

    def sendy(self, *arguments, exits=0, **variables):
        command = self.command("--data", self.folder.path, *arguments)
        result = subprocess.run(command, env=clean_environment() | variables, capture_output=True, text=True)
        assert result.returncode == exits, result.stdout + result.stderr
        return result.stdout + result.stderr

    def init(self, *more, exits=0):
        settings = [f"--set={name}=127.0.0.1:{port}" for name, port in self.ports.items()]
        settings += [f"--set=SENDY_DNS_SERVER={self.dns.address}", *(["--user=nobody"] if IS_ROOT else [])]
        return self.sendy(
            "init", "--hostname", HOSTNAME, "--provider", self.provider.url, *settings, *more, exits=exits
        )

    @contextmanager
    def up(self, *options, says="Sendy is ready"):
        output, command = self.scratch / "output.txt", self.command("up", "--data", self.folder.path, *options)
        with (
            output.open("w") as file,
            subprocess.Popen(command, env=clean_environment(), stdout=file, stderr=file) as up,
        ):
            try:
                eventually(lambda: says in output.read_text() or up.poll() is not None, seconds=200)
                assert up.poll() is None, output.read_text()
                yield [up.pid, *(int(each.read_text()) for each in self.folder.path.glob("run/*.pid"))]
            finally:
                up.send_signal(signal.SIGTERM)
        assert up.returncode == 0

    def problems(self, *, exits=1):
        """By check. The self-signed certificate is trusted, as one from a CA would be."""
        found = json.loads(self.sendy("doctor", "--json", exits=exits, SSL_CERT_FILE=str(self.cert)))
        return {each["check"]: f"{each['detail']} {each['cure']}" for each in found if not each["ok"]}

    def publish(self, steps):
        for name, kind, value in re.findall(r"^(\S+)  (A|MX|TXT)  (.+)$", steps, re.MULTILINE):
            if kind == "TXT":
                self.dns.records[name] = [value]
            else:
                self.dns.others[name, kind] = "127.0.0.1" if kind == "A" else value

    def send_as_printed(self, steps):
        curl = re.search(r"^curl .*?\n\n", steps, re.DOTALL | re.MULTILINE)[0]
        port = self.ports["SENDY_ENVOY_API_LISTEN"]
        shell = (
            f'sudo() {{ "$@"; }}; curl() {{ command curl --noproxy "*" --resolve {HOSTNAME}:{port}:127.0.0.1 "$@"; }}; '
        )
        return json.loads(run("bash", "-c", shell + curl))

    def certificates_served(self):
        """By each listener that has one."""
        tls, served = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), {}
        tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
        for name in "SENDY_ENVOY_API_LISTEN", "SENDY_ENVOY_CONSOLE_LISTEN", "SENDY_SMTPS_LISTEN":
            with tls.wrap_socket(socket.create_connection(("127.0.0.1", self.ports[name]), 30)) as connection:
                served[name] = connection.getpeercert(True)
        for name in "SENDY_SMTP_LISTEN", "SENDY_BOUNCE_LISTEN":
            with smtplib.SMTP("127.0.0.1", self.ports[name], "client.test", timeout=30) as client:
                client.starttls(context=tls)
                served[name] = client.sock.getpeercert(True)
        return set(map(ssl.DER_cert_to_PEM_cert, served.values()))


@pytest.fixture
def machine():
    with tempfile.TemporaryDirectory() as scratch, Provider() as provider, DnsServer() as dns:
        os.chmod(scratch, 0o755)
        yield Machine(Path(scratch), provider, dns)


def listening_hosts(pids):
    sockets = run("ss", "--listening", "--tcp", "--udp", "--numeric", "--processes").splitlines()
    ours = [line.split()[4] for line in sockets if any(f"pid={pid}," in line for pid in pids)]
    return {address.rpartition(":")[0].strip("[]").removeprefix("::ffff:") for address in ours}


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_from_an_empty_folder_to_a_signed_email_a_restart_and_the_doctor(machine):
    folder, steps = machine.folder, machine.init()
    api_key = folder.settings()["SENDY_API_KEY"]
    assert api_key not in steps and folder.path.stat().st_mode & 0o077 == 0
    assert f'up --data "{folder.path}"\n' in (folder.path / "sendy.service").read_text()
    assert "is set up already" in machine.init(exits=1)

    with machine.up() as pids:
        assert not any(Path(f"/proc/{pid}").stat().st_uid == 0 for pid in pids)
        assert len(pids) == 11 and listening_hosts(pids) == {"127.0.0.1"}
        assert machine.send_as_printed(steps)["name"] == "sender_identity_unavailable"
        machine.publish(steps)
        (folder.path / "backups/first").mkdir()
        (folder.path / "backups/first/manifest.json").write_text(json.dumps({"time": datetime.now(UTC).isoformat()}))
        assert machine.problems(exits=0) == {}

        email = machine.send_as_printed(steps)
        records = [{"name": name, "value": value} for name, [value] in machine.dns.records.items()]
        assert verifies(machine.provider.wait_for("postmaster@shop.example").content, records)

        # A renewal, with the key first.
        before, renewed = machine.cert.read_text(), (machine.scratch / "cert", machine.scratch / "key")
        write_self_signed(*renewed, HOSTNAME)
        shutil.copyfile(renewed[1], folder.path / "tls/privkey.pem")
        assert machine.certificates_served() == {before}
        shutil.copyfile(renewed[0], machine.cert)
        eventually(lambda: machine.certificates_served() == {renewed[0].read_text()}, every=0.5)

    with machine.up():
        assert eventually(lambda: machine.send_as_printed(steps).get("id")) == email["id"]
        assert len(machine.provider.stored["postmaster@shop.example"]) == 1
        assert [each["name"] for each in json.loads(machine.sendy("accounts", "list", "--json"))] == ["shop.example"]
        with pytest.raises(httpx.TransportError):
            httpx.get(f"http://127.0.0.1:{machine.ports['SENDY_ENVOY_API_LISTEN']}/healthz", trust_env=False)

        with folder.settings_file.open("a") as file:
            file.write("SENDY_MAX_ATEMPTS=3\n")
        write_self_signed(machine.cert, folder.path / "tls/privkey.pem", "another.example")
        del machine.dns.others["bounces.shop.example", "MX"]
        del machine.dns.records["_sendy.shop.example"]
        with psycopg.connect(folder.environment()["SENDY_INTAKE_DATABASE_URL"], autocommit=True) as database:
            database.execute("ALTER DATABASE intake SET synchronous_commit = off")
        machine.provider.up = False
        (folder.path / "backups/first/manifest.json").write_text('{"time": "2020-01-01T00:00:00+00:00"}')
        expected = {
            "settings": "Write SENDY_MAX_ATTEMPTS",
            "certificate": f"not valid for '{HOSTNAME}'",
            "dns": f"Publish: bounces.shop.example  MX  10 {HOSTNAME}.",
            "domains": "Publish: _sendy.shop.example  TXT  sendy-verification=",
            "databases": "Set synchronous_commit = on",
            "providers": "SENDY_PROVIDERS",
            "backup": "The last is of 2020-01-01",
        }
        problems = machine.problems()
        assert problems.keys() == expected.keys()
        assert {check: text for check, text in problems.items() if expected[check] not in text} == {}

    with socket.create_server(("127.0.0.1", machine.ports["SENDY_SMTP_LISTEN"])):
        problems = machine.problems()
    assert "change SENDY_SMTP_LISTEN" in problems["ports"] and "Start Sendy" in problems["kafka"]
    assert "Write SENDY_MAX_ATTEMPTS" in machine.sendy("up", exits=78)


@pytest.mark.slow
def test_a_bad_wish_is_refused_before_anything_is_made(machine):
    message = machine.init("--provider=relay.example.com", "--set=SENDY_GRPC_LISTEN=127.0.0.1:9", exits=78)
    assert "SENDY_PROVIDERS:" in message and "SENDY_GRPC_LISTEN: is chosen by `sendy up`" in message
    assert not machine.folder.path.exists()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_settings_file_is_read_as_people_write_it(tmp_path, encoding):
    folder = Folder(tmp_path)
    folder.secrets_file.touch()
    lines = ["export SENDY_HOSTNAME = mail.test  # ours", "", "SENDY_KAFKA=", "SENDY_PROVIDERS='a${b}#c'", "PATH=/tmp"]
    folder.settings_file.write_bytes("\r\n".join(lines).encode(encoding))
    assert folder.written() == {"SENDY_HOSTNAME": "mail.test", "SENDY_PROVIDERS": "a${b}#c", "PATH": "/tmp"}
    assert folder.environment()["SENDY_API_URL"] == "https://mail.test" and "PATH" not in folder.environment()

    folder.settings_file.write_bytes("\r\n".join([*lines[:2], "SENDY_KAFKA: here"]).encode(encoding))
    with pytest.raises(StartError, match=r"Line 3 of .* is not NAME=value"):
        folder.written()


def test_logs_are_rotated_under_a_part_that_keeps_writing(tmp_path, monkeypatch):
    monkeypatch.setattr(supervisor, "MAX_LOG_BYTES", 3)
    (tmp_path / "log").mkdir()
    with (tmp_path / "log/part.log").open("ab", buffering=0) as log:
        for line in b"first", b"second", b"third", b"fourth", b"ok":
            log.write(line)
            asyncio.run(supervisor.Supervisor(tmp_path).rotate_logs())
    assert [path.read_text() for path in sorted(tmp_path.glob("log/*"))] == ["ok", "fourth", "third", "second"]
