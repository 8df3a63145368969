"""Checks of the machine itself: its certificate, ports, disk and backups."""

import errno
import json
import shutil
import socket
import ssl
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509

from sendy_common.runtime.settings import split_host_port
from sendy_deploy.machine.doctor.findings import Finding, Patient
from sendy_deploy.machine.folder import LISTENERS
from sendy_deploy.services import SERVICES, variable

RENEW_BEFORE = timedelta(days=14)
BACKUP_EVERY = timedelta(days=2)
LEAST_FREE_BYTES = 3 * 10**9  # more than Postgres's log can grow by
SECONDS = 5


def certificate(patient: Patient) -> Iterator[Finding]:
    hostname, cert, key = (patient.settings[f"SENDY_{name}"] for name in ("HOSTNAME", "TLS_CERT", "TLS_KEY"))
    cure = f"Put a certificate for {hostname}, with its chain, in {cert} and its key in {key}. No restart is needed."
    try:
        leaf = x509.load_pem_x509_certificates(Path(cert).read_bytes())[0]
        _shake_hands(cert, key, hostname)
    except ssl.SSLCertVerificationError as error:
        yield Finding(f"Clients will refuse it: {error.verify_message.rstrip('.')}.", cure)
    except (OSError, ValueError) as error:
        yield Finding(f"It cannot be read with its key: {error}.", cure)
    else:
        expiry = leaf.not_valid_after_utc
        is_due = expiry - datetime.now(UTC) < min(RENEW_BEFORE, (expiry - leaf.not_valid_before_utc) / 4)
        yield Finding(f"It expires on {expiry:%Y-%m-%d}.", f"Renew it. {cure}" if is_due else "")


def _shake_hands(cert: str, key: str, hostname: str) -> None:
    """In memory, so that OpenSSL judges the chain, the name and the dates as a client's would."""
    serving = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    serving.load_cert_chain(cert, key, password="")
    to_server, to_client = ssl.MemoryBIO(), ssl.MemoryBIO()
    client = ssl.create_default_context().wrap_bio(to_client, to_server, server_hostname=hostname)
    server = serving.wrap_bio(to_server, to_client, server_side=True)
    for end in (client, server) * 3:
        with suppress(ssl.SSLWantReadError):
            end.do_handshake()


def ports(patient: Patient) -> Iterator[Finding]:
    listeners = {name: patient.settings[name] for name in LISTENERS if name in patient.settings}
    if not patient.is_running:
        yield Finding("Sendy is not running.", "Run `sudo systemctl start sendy`, or `sendy up`.")
        for name, address in listeners.items():
            if _is_taken(address):
                yield Finding(f"Another program has {address}.", f"Stop it (`ss -ltnp` names it), or change {name}.")
        return
    services = {service: patient.settings[variable(service, "ADDRESS")] for service in SERVICES}
    silent = {name: address for name, address in (listeners | services).items() if not _answers(address)}
    for name, address in silent.items():
        yield Finding(f"Nothing answers on {address} ({name}).", f"Restart Sendy, and see {patient.folder.path}/log.")
    if not silent:
        yield Finding(f"Sendy answers on {', '.join(listeners.values())}. A firewall cannot be seen from here.")


def _is_taken(address: str) -> bool:
    host, port = split_host_port(address)
    try:
        socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
    except OSError as error:
        return error.errno == errno.EADDRINUSE
    return False


def _answers(address: str) -> bool:
    with suppress(OSError), socket.create_connection(split_host_port(address), SECONDS):
        return True
    return False


def disk(patient: Patient) -> Iterator[Finding]:
    free = shutil.disk_usage(patient.folder.path).free
    cure = "Make room, or lower SENDY_BODY_RETENTION_DAYS. On a full disk Sendy refuses mail."
    yield Finding(f"{free / 10**9:.1f} GB are free.", cure if free < LEAST_FREE_BYTES else "")


def backup(patient: Patient) -> Iterator[Finding]:
    folder, times = Path(patient.settings["SENDY_BACKUPS"]), []
    for manifest in (*folder.glob("manifest.json"), *folder.glob("*/manifest.json")):
        with suppress(OSError, ValueError, KeyError):
            times.append(datetime.fromisoformat(json.loads(manifest.read_text())["time"]))
    cure = f"Run `sendy backup {folder}/$(date +%F)` every day and copy it elsewhere, or set SENDY_BACKUPS to yours."
    if not times:
        yield Finding(f"There is none in {folder}.", cure)
    else:
        is_old = datetime.now(UTC) - max(times) > BACKUP_EVERY
        yield Finding(f"The last is of {max(times):%Y-%m-%d %H:%M %Z}.", cure if is_old else "")
