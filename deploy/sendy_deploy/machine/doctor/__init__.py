"""`sendy doctor`: looks at one machine's Sendy, and gives the cure for each problem."""

import os
from collections.abc import Iterator

from sendy_deploy.machine.doctor import machine, names, servers
from sendy_deploy.machine.doctor.findings import Finding, Patient
from sendy_deploy.machine.folder import Folder
from sendy_deploy.machine.validation import problems_of

CHECKS = {
    "certificate": machine.certificate,
    "ports": machine.ports,
    "dns": names.records,
    "domains": names.sender_domains,
    "databases": servers.databases,
    "kafka": servers.kafka,
    "providers": servers.providers,
    "disk": machine.disk,
    "backup": machine.backup,
}


def examine(folder: Folder) -> Iterator[tuple[str, Finding]]:
    problems = problems_of(folder.settings())
    for problem in problems:
        yield "settings", Finding(f"{problem}.", f"Edit {folder.settings_file}, and restart Sendy.")
    if not problems:
        yield "settings", Finding("Every part accepts them.")
    patient = Patient(folder, folder.environment())
    for name in [name for name in os.environ if name.startswith("SENDY_")]:
        del os.environ[name]
    os.environ.update(patient.settings)
    for name, check in CHECKS.items():
        try:
            for finding in check(patient):
                yield name, finding
        except (ValueError, KeyError):
            if not problems:
                raise
            yield name, Finding("This could not be checked.", "Mend the settings first.")
