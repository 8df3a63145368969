"""Fetches etcd and Patroni. With Debian 12's, a primary that came back from a partition took over again, and the
commits of the primary in between were lost."""

import subprocess
import sys
import tempfile

from sendy_deploy.local.programs import cached

ETCD_VERSION, PATRONI_VERSION = "3.6.17", "4.1.6"


def etcd():
    def build(folder):
        server = "go.etcd.io/etcd/server/v3"
        with tempfile.TemporaryDirectory() as module:  # `go install` refuses a module that has replacements
            for step in "mod init etcd", f"get {server}@v{ETCD_VERSION}", f"build -o {folder}/etcd {server}":
                subprocess.run(["go", *step.split()], cwd=module, check=True)

    return cached(f"etcd-{ETCD_VERSION}", build) / "etcd"


def patroni():
    def install(folder):
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        wanted = f"patroni[etcd3,psycopg3]=={PATRONI_VERSION}"
        subprocess.run([folder / "bin/pip", "install", "--quiet", wanted, "psycopg[binary]"], check=True)

    return cached(f"patroni-{PATRONI_VERSION}", install) / "bin/patroni"
