"""A real Postfix with the shipped config takes Sendy's mail and delivers it to a server on loopback."""

import os
import shutil
import smtplib
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from sendy_deploy.local.home import free_port, is_free
from sendy_deploy.local.stack import BOUNCE_DOMAIN
from tests.support.account import job_ids_in, unique_address
from tests.support.provider import Provider, Step
from tests.support.stack import Stack
from tests.support.waiting import eventually

SHIPPED = Path(__file__).parents[2] / "deploy/postfix"

pytestmark = [
    pytest.mark.external,
    pytest.mark.skipif(not shutil.which("postfix") or os.geteuid() != 0, reason="needs Postfix, and root to start it"),
]


@pytest.fixture(scope="module")
def postfix_port():
    return free_port()


@pytest.fixture(scope="module")
def stack(tmp_path_factory, postfix_port):
    providers = f"smtp://127.0.0.1:{postfix_port}?kind=postfix"
    with Stack(tmp_path_factory.mktemp("direct"), providers=providers) as running:
        yield running


@pytest.fixture(scope="module")
def receiver():
    """The recipients' server. Like many, it offers DSN and never sends a notice."""
    with Provider() as server:
        server.extensions.append("DSN")
        yield server


@pytest.fixture(scope="module")
def postfix(stack, postfix_port, receiver):
    with run_postfix(postfix_port, receiver, stack.env["SENDY_BOUNCE_PORT"]):
        yield


@contextmanager
def run_postfix(postfix_port, receiver, bounce_port):
    with tempfile.TemporaryDirectory(prefix="sendy-postfix-") as folder:
        home = Path(folder)
        home.chmod(0o755)
        (home / "queue").mkdir()
        config = shutil.copytree(SHIPPED, home / "etc")
        services = config / "master.cf"
        services.write_text(services.read_text().replace("smtp       inet", f"{postfix_port} inet"))
        parameters = {
            "myhostname": "postfix.test",
            "sendy_bounce_domain": BOUNCE_DOMAIN,
            "sendy_bounce_port": f"[127.0.0.1]:{bounce_port}",
            # Only for the test: private folders, no DNS, and a fast clock.
            "queue_directory": home / "queue",
            "data_directory": home / "data",
            "relayhost": f"[127.0.0.1]:{receiver.port}",
            "smtp_dns_support_level": "disabled",
            **dict.fromkeys(["delay_warning_time", "queue_run_delay", "minimal_backoff_time"], "1s"),
            "maximal_backoff_time": "1s",
            **dict.fromkeys(["maximal_queue_lifetime", "bounce_queue_lifetime"], "12s"),
        }
        command = [config / "start", *(f"{name}={value}" for name, value in parameters.items())]
        with (home / "log").open("a") as log:
            process = subprocess.Popen(command, env=os.environ | {"MAIL_CONFIG": str(config)}, stdout=log, stderr=log)
        try:
            eventually(lambda: not is_free(postfix_port) or process.poll() is not None, seconds=60)
            assert process.poll() is None
            yield
        finally:
            subprocess.run(["postfix", "-c", config, "stop"], check=False)
            process.wait(30)
            print((home / "log").read_text())


def test_a_delivered_message_arrives_in_seven_bits_so_that_no_hop_need_change_it(postfix, account, receiver):
    to, text = unique_address(), "Grüße\r\n.\r\n"
    message = account.message("Content-Type: text/plain; charset=utf-8", "Content-Transfer-Encoding: 8bit", body=text)
    [job_id] = job_ids_in(account.submit(message, [to]))

    account.wait(job_id, delivery_status="delivered")
    received = receiver.wait_for(to)
    assert received.content.isascii() and received.message.get_content() == text
    assert "250 2.0.0 Stored" in account.timeline(job_id)[-1]["detail"]


def test_an_unknown_user_is_blocked_and_a_full_mailbox_is_not(postfix, account, receiver):
    unknown = receiver.script(unique_address(), Step(rcpt="550 5.1.1 User unknown"))
    full = receiver.script(unique_address(), Step(rcpt="552 5.1.1 Recipient overquota"))

    account.wait(account.send_job(to=unknown), delivery_status="bounced")
    account.wait(account.send_job(to=full), delivery_status="soft_bounced")
    assert account.suppressed() == {unknown: "hard_bounce"}


def test_a_delay_ends_in_delivery_or_in_a_soft_bounce(postfix, account, receiver):
    passing, lasting = Step(rcpt="450 4.2.0 Greylisted"), Step(rcpt="450 4.1.1 User unknown, for now")
    first, second = (
        account.send_job(to=receiver.script(unique_address(), *[step] * 99)) for step in (passing, lasting)
    )

    account.wait(first, delivery_status="delayed")
    passing.rcpt = "250 2.1.5 OK"
    account.wait(first, delivery_status="delivered")
    account.wait(second, delivery_status="soft_bounced")
    assert account.suppressed() == {}


@pytest.mark.parametrize("to", ["victim@example.org", f"abuse@{BOUNCE_DOMAIN}"])
def test_it_takes_mail_from_no_other_address(postfix, postfix_port, to):
    with (
        smtplib.SMTP("127.0.0.1", postfix_port, "stranger.test", 30, ("127.0.0.2", 0)) as stranger,
        pytest.raises(smtplib.SMTPRecipientsRefused, match="Client host rejected"),
    ):
        stranger.sendmail("hi@example.com", to, b"Subject: Hi\r\n\r\n")


@pytest.mark.parametrize("greeting", ["postfix.test", "bounces.test"], ids=["same name", "same address"])
def test_notices_reach_a_bounce_port_on_25_that_postfix_could_take_for_itself(receiver, greeting):
    if not is_free(25):
        pytest.skip("needs port 25 on loopback")
    port, sender = free_port(), f"b-1@{BOUNCE_DOMAIN}"
    with Provider(port=25) as bounce_port, run_postfix(port, receiver, 25):
        bounce_port.name = greeting
        with smtplib.SMTP("127.0.0.1", port, "sendy.test", 30) as client:
            to = receiver.script(unique_address(), Step(rcpt="550 5.1.1 User unknown"))
            client.sendmail(sender, to, b"Subject: Hi\r\n\r\n")
        assert b"User unknown" in bounce_port.wait_for(sender).content
