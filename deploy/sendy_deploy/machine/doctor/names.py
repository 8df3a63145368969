"""Checks of DNS: the machine's own records, and those of the first account's domains."""

import json
import socket
from collections.abc import Iterator

import dns.exception
import dns.resolver
import httpx

from sendy_common.runtime.settings import split_host_port
from sendy_deploy.machine.doctor.findings import Finding, Patient

SECONDS = 4
MAX_DOMAINS = 20


def records(patient: Patient) -> Iterator[Finding]:
    hostname, server = patient.settings["SENDY_HOSTNAME"], patient.settings.get("SENDY_DNS_SERVER")
    try:
        resolver = dns.resolver.Resolver(configure=not server)
        if server:
            host, resolver.port = split_host_port(server)
            resolver.nameservers = [str(socket.getaddrinfo(host, resolver.port)[0][4][0])]
        if addresses := _ask(resolver, hostname, "A") + _ask(resolver, hostname, "AAAA"):
            yield Finding(f"{hostname} is {', '.join(addresses)}.")
        else:
            yield Finding(f"{hostname} has no address.", "Publish an A record with this machine's public address.")
        if domain := patient.settings.get("SENDY_BOUNCE_DOMAIN"):
            hosts = [each.split()[1].rstrip(".").lower() for each in _ask(resolver, domain, "MX")]
            if hostname.lower() in (hosts or [domain]):
                yield Finding(f"Mail for {domain} comes here.")
            else:
                yield Finding(f"Bounces to {domain} do not come here.", f"Publish: {domain}  MX  10 {hostname}.")
    except (dns.exception.DNSException, OSError):
        yield Finding("DNS gives no answer.", "Check this machine's resolver, or set SENDY_DNS_SERVER.")


def _ask(resolver: dns.resolver.Resolver, name: str, kind: str) -> list[str]:
    try:
        return [each.to_text() for each in resolver.resolve(f"{name}.", kind, lifetime=SECONDS)]
    except (dns.resolver.NXDOMAIN, dns.resolver.NoAnswer):
        return []


def sender_domains(patient: Patient) -> Iterator[Finding]:
    """Has Sendy check them, which verifies a domain whose records have come."""
    if not patient.is_running:
        return
    account_id = json.loads((patient.folder.path / "config/state.json").read_text()).get("account_id")
    url = f"{patient.settings['SENDY_ADMIN_URL']}/v1/admin/accounts/{account_id}/domains"
    headers = {"Authorization": f"Bearer {patient.settings['SENDY_ADMIN_KEY']}"}
    try:
        with httpx.Client(headers=headers, timeout=40, trust_env=False) as admin:
            listed = admin.get(url, params={"limit": MAX_DOMAINS})
            for domain in [] if listed.status_code == 404 else listed.raise_for_status().json()["data"]:
                if domain["status"] != "transferred":
                    yield from _judge(domain["name"], admin.post(f"{url}/{domain['id']}/verify"))
    except httpx.HTTPError as error:
        cure = f"Restart Sendy if its settings have changed, and see {patient.folder.path}/log/intake.log."
        yield Finding(f"The operator's API fails: {str(error).splitlines()[0]}.", cure)


def _judge(name: str, checked: httpx.Response) -> Iterator[Finding]:
    if checked.is_error:
        yield Finding(f"{name}: {checked.json()['message']}", "Mend that, and run this again.")
        return
    lacking = [each for each in checked.json()["records"] if each["required"] and not each["found"]]
    for record in lacking:
        yield Finding(f"{name}: {record['problem']}", f"Publish: {record['name']}  TXT  {record['value']}")
    if not lacking:
        yield Finding(f"{name} is {checked.json()['status']}.")
