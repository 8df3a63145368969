"""Podman, with its images in Sendy's cache and its networks in a namespace of their own."""

import os
import shutil
import ssl
import subprocess
import threading
from contextlib import contextmanager
from pathlib import Path

import yaml

from sendy_deploy.local.programs import cache_folder, cached, find_programs, from_conda
from tests.support.checkout import ROOT, run
from tests.support.stack import clean_environment
from tests.support.waiting import eventually

NEEDED = ("buildah", "podman", "runc", "mmdebstrap", "iptables")
CONFIG = """
[containers]
default_ulimits = ["nofile=16384:16384", "nproc=4096:4096"]
log_driver = "k8s-file"
[network]
network_backend = "netavark"
network_config_dir = "{scratch}/networks"
[engine]
runtime = "runc"
cgroup_manager = "cgroupfs"
events_logger = "file"
static_dir = "{scratch}/libpod"
tmp_dir = "{scratch}/tmp"
volume_path = "{scratch}/volumes"
"""


class Engine:
    def __init__(self, scratch):
        missing = [name for name in NEEDED if not shutil.which(name)]
        assert os.geteuid() == 0 and not missing, f"Run as root, with Debian's {', '.join(NEEDED)} and aardvark-dns"
        self.scratch = scratch
        storage = f'[storage]\ndriver = "overlay"\ngraphroot = "{cache_folder()}/images"\nrunroot = "{scratch}/run"\n'
        (scratch / "storage.conf").write_text(storage)
        (scratch / "containers.conf").write_text(CONFIG.format(scratch=scratch))
        self.env = clean_environment() | {
            "CONTAINERS_CONF": str(scratch / "containers.conf"),
            "CONTAINERS_STORAGE_CONF": str(scratch / "storage.conf"),
            "DOCKER_HOST": f"unix://{scratch}/socket",
        }
        self.inside = []  # put before a command, it runs in the namespace

    def run(self, *command, env=None, **options):
        return run(*self.inside, *command, env=self.env | (env or {}), **options)

    def build_stand_ins(self):
        self._build_debian()
        context, programs = (
            shutil.copytree(Path(__file__).with_name("stand_ins"), self.scratch / "context"),
            find_programs(),
        )
        shutil.copytree(programs.kafka_jars, context / "jars")
        shutil.copy(programs.envoy, context / "envoy")
        shutil.copy(programs.mailpit, context / "mailpit")
        services = yaml.safe_load((ROOT / "deploy/compose/compose.yaml").read_text())["services"]
        names = {name: services[name]["image"] for name in ("postgres", "kafka", "envoy")}
        for target, name in (names | {"python": "python:3.11-slim", "relay": "relay"}).items():
            self._build(f"--target={target}", f"--tag=docker.io/{name}", context)

    def build_sendy(self):
        self._build("--file=deploy/Dockerfile", "--tag=docker.io/sendy", ".", cwd=ROOT)

    def _build(self, *arguments, **options):
        self.run(
            "buildah",
            "build",
            "--pull-never",
            "--layers",
            "--isolation=chroot",
            "--format=docker",
            *arguments,
            **options,
        )

    def _build_debian(self):
        def bootstrap(folder):
            folder.mkdir()
            packages = "python3,python3-venv,python-is-python3,ca-certificates,passwd"
            run("mmdebstrap", "--variant=apt", f"--include={packages}", "bookworm", folder / "root.tar")

        if "localhost/debian" not in self.run("buildah", "images"):
            draft = self.run("buildah", "from", "scratch").strip()
            self.run("buildah", "add", draft, cached("debian-bookworm", bootstrap) / "root.tar", "/")
            # So that pip trusts what this machine trusts, such as a company's proxy.
            roots = Path(ssl.get_default_verify_paths().cafile).resolve()
            self.run("buildah", "copy", draft, roots, "/etc/ssl/certs/ca-certificates.crt")
            self.run("buildah", "config", "--env=PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", draft)
            self.run("buildah", "commit", "--rm", "--format=docker", draft, "localhost/debian")

    @contextmanager
    def serving(self):
        """Docker's API, for Compose. Nothing in the namespace can reach this machine's network."""
        self.compose = from_conda("docker-compose 2.29.*") / "bin/docker-compose"  # it speaks Podman 4's older API
        script = 'ip link set lo up && mount -t tmpfs none /run && exec podman system service --time=0 "$DOCKER_HOST"'
        stopping = threading.Event()
        checker = threading.Thread(target=self._tend, args=[stopping])
        with subprocess.Popen(["unshare", "--net", "--mount", "sh", "-c", script], env=self.env) as service:
            try:
                eventually((self.scratch / "socket").exists)
                self.inside = ["nsenter", f"--target={service.pid}", "--net", "--mount"]
                checker.start()
                yield
            finally:
                stopping.set()
                if self.inside:
                    checker.join()
                    # Removing can fail part of the way, and then leaves Podman's DNS server running.
                    dns = "$(cat /run/containers/networks/aardvark-dns/aardvark.pid)"
                    self.run("sh", "-c", f"podman rm --all --force --time=1 || kill {dns} || true")
                service.kill()

    def _tend(self, stopping):
        """Podman leaves health checks to systemd's timers, and here does not see by itself that a command is done."""
        chores = dict.fromkeys(("health=starting", "health=unhealthy"), ("healthcheck", "run"))
        chores["status=exited"] = ("container", "cleanup")
        while not stopping.wait(2):
            for state, chore in chores.items():
                for name in self.run("podman", "ps", "--all", "--quiet", f"--filter={state}").split():
                    subprocess.run([*self.inside, "podman", *chore, name], env=self.env, capture_output=True)
