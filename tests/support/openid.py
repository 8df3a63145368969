"""A real OpenID provider on loopback: npm's `oidc-provider`. It has verified every address but `unverified…`."""

import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

import httpx

from sendy_deploy.local.home import free_port, is_free
from tests.support.waiting import eventually

PACKAGE = "oidc-provider@9.16.1"


class OpenIdProvider:
    """Its address is known before it runs, so that a stack can name it and only the tests that need it start it."""

    def __init__(self):
        self._port = free_port()
        self.url = f"http://127.0.0.1:{self._port}"
        self.settings = {"oidc_issuer": self.url, "oidc_client_id": "sendy", "oidc_client_secret": "a-client-secret"}

    @contextmanager
    def running(self, folder, *consoles):
        subprocess.run(
            ["npm", "install", "--silent", "--no-audit", "--no-fund", "--prefix", folder, PACKAGE], check=True
        )
        script = shutil.copy(Path(__file__).with_suffix(".mjs"), folder)
        callbacks = (f"{url}/sign-in/callback" for url in consoles)
        with subprocess.Popen(["node", script, str(self._port), *callbacks]) as process:
            try:
                eventually(lambda: not is_free(self._port), seconds=60)
                yield self
            finally:
                process.terminate()

    @contextmanager
    def troubled(self, **trouble):
        """Meanwhile it is `down`, or its ID tokens have these `claims`."""
        with httpx.Client(base_url=self.url, trust_env=False, verify=False) as client:
            client.post("/trouble", json=trouble).raise_for_status()
            try:
                yield
            finally:
                client.post("/trouble", json={})
