"""Anyone can connect to the bounce port, and each connection is an open file."""

import socket
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest

from sendy_common.runtime import open_files
from sendy_deploy.local.home import free_port, is_free
from tests.support.stack import SENDY
from tests.support.waiting import eventually


@pytest.mark.slow
def test_idle_connections_to_the_bounce_port_leave_files_for_outgoing_mail(stack, account):
    open_files.raise_limit()
    port = free_port()
    environment = stack.environment_of("dispatcher", bounce_listen=f"127.0.0.1:{port}")
    command = ["prlimit", "--nofile=256:1024", *SENDY, "serve", "dispatcher"]
    with ExitStack() as exits:
        dispatcher = exits.enter_context(subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL))
        exits.callback(dispatcher.terminate)
        eventually(lambda: not is_free(port), seconds=90)
        for _ in range(1000):
            assert exits.enter_context(socket.create_connection(("127.0.0.1", port), 30)).recv(3) == b"220"
        assert 512 < len(list(Path(f"/proc/{dispatcher.pid}/fd").iterdir())) < 600

        with stack.frozen("dispatcher"):
            account.wait(account.send_job())
