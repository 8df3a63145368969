"""`sendy dev` as a newcomer meets it."""

import re
import subprocess
from pathlib import Path

import httpx
import pytest

from tests.support.account import ok
from tests.support.stack import SENDY, Stack, clean_environment
from tests.support.waiting import eventually


def inbox(stack):
    return httpx.get(stack.env["SENDY_INBOX_URL"] + "/api/v1/messages", trust_env=False).json()["messages"]


@pytest.mark.slow
def test_the_printed_command_works_the_data_survives_a_chosen_key_is_adopted_and_no_process_is_left(tmp_path):
    data = tmp_path / "a folder with spaces"
    with Stack(data) as stack:
        output = (data / "output.txt").read_text()
        assert stack.env["SENDY_INBOX_URL"] in output and stack.env["SENDY_CONSOLE_URL"] in output
        subprocess.run(re.search(r"^curl .*?\n\n", output, re.DOTALL | re.MULTILINE)[0], shell=True, check=True)
        eventually(lambda: inbox(stack))
        second = subprocess.run(
            [*SENDY, "dev", f"--data={data}"], env=clean_environment(), capture_output=True, text=True
        )
        assert second.returncode == 1 and "Another `sendy dev`" in second.stderr
        key, pids = stack.env["SENDY_API_KEY"], [path.read_text().strip() for path in data.glob("run/*.pid")]
    assert stack.process.returncode == 0 and not (data / "env").exists()
    assert len(pids) >= 9 and not any(Path("/proc", pid).exists() for pid in pids)

    with Stack(data, api_key="key-for-ci\n") as stack:
        assert stack.env["SENDY_API_KEY"] == "key-for-ci" and "key-for-ci" not in (data / "output.txt").read_text()
        assert len(ok(stack.client("key-for-ci").get("/jobs"))["data"]) == 1
        client = stack.client(key)
        assert [job["status"] for job in ok(client.get("/jobs"))["data"]] == ["accepted"]
        eventually(lambda: ok(client.get("/credits")) == {"available": 9999, "reserved": 0})
        assert [message["Subject"] for message in inbox(stack)] == ["Hello"]


def test_a_chosen_key_that_no_client_could_send_stops_the_start(tmp_path):
    environment = clean_environment() | {"SENDY_API_KEY": "two words"}
    command = [*SENDY, "dev", "--free-ports", f"--data={tmp_path}"]
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert result.returncode == 1 and "SENDY_API_KEY must be printable ASCII with no spaces" in result.stderr
