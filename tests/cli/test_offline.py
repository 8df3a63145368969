"""What the `sendy` command does before it reaches Sendy."""

import re
import socket
import subprocess
import sys
import uuid

import pytest

from tests.support.checkout import ROOT
from tests.support.command import Command

SEND = ("send", "--from=hi@example.com", "--to=ada@example.org", "--subject=Hi", "--text=Hi")


@pytest.fixture
def sendy():
    """Its port is held, and refuses connections."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{held.getsockname()[1]}"
        yield Command({"SENDY_API_URL": f"http://{address}", "SENDY_API_KEY": "a-secret", "SENDY_KAFKA": address})


def test_starting_loads_nothing_heavy():
    script = "import sys, sendy_cli.main; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "sendy_cli.operator.events" in loaded
    assert {"httpx", "rich", "grpc", "aiokafka", "pydantic", "google.protobuf"}.isdisjoint(loaded)


@pytest.mark.parametrize(
    ("name", "value"), [("SENDY_API_KEY", ""), ("SENDY_API_KEY", "a-secret\nmore"), ("SENDY_API_URL", "localhost:1")]
)
def test_a_bad_setting_is_named_and_not_shown(sendy, name, value):
    message = sendy.changed(**{name: value})("credits", exits=78).stderr
    assert name in message and "a-secret" not in message


def test_no_answer_is_worth_trying_again(sendy):
    assert "SENDY_API_URL" in sendy("credits", exits=3).stderr
    assert "SENDY_KAFKA" in sendy("events", exits=3).stderr


def test_a_send_without_an_answer_tells_the_key_to_try_again_with(sendy):
    assert "--key cli/" in sendy(*SEND, "--retries=0", exits=3).stderr


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((*SEND, "--tag=plain"), "NAME=VALUE"),
        ((*SEND, "--header=A: 1", "--header=A: 2"), "twice"),
        ((*SEND, "--key=é"), "ASCII"),
        ((*SEND, "--key=" + "k" * 257), "256"),
        ((*SEND, "--text-file=-"), "not both"),
        ((*SEND, "--html=\udcff"), "not valid utf-8"),
        ((*SEND, "--scheduled-at=01/02/2027"), "01/02/2027"),
        (("keys", "revoke", ".."), "UUID"),
        (("purge", uuid.uuid4()), "--yes"),
        (("blocks", "add", "ada@example.org"), "--all-accounts"),
        (("events", "--type=read"), "job.bounced"),
        (("suppressions", "import", "-", "--encoding=klingon"), "klingon"),
    ],
)
def test_bad_input_is_refused_with_its_cause(sendy, arguments, cause):
    assert cause in sendy(*arguments, exits=2, stdin=b"ada@example.org").stderr


@pytest.mark.parametrize("number", [b"NaN", b"1e999"])
def test_a_variable_that_is_no_number_is_refused(sendy, number):
    assert "is not JSON" in sendy(*SEND, "--vars-file=-", exits=2, stdin=b'{"a": %b}' % number).stderr


def test_the_version_is_the_one_at_the_top_of_the_changelog():
    newest = re.search(r"^## (\S+)", (ROOT / "CHANGELOG.md").read_text(), re.MULTILINE)[1]
    assert Command({})("--version").stdout == f"sendy {newest}\n"
