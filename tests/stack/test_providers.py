"""Two relays behind TLS, and four replicas each of intake and the dispatcher."""

import signal
import ssl
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from sendy_deploy.certificates import write_self_signed
from tests.support.account import job_ids_in, ok, unique_address
from tests.support.provider import Provider, Step
from tests.support.signatures import verifies
from tests.support.stack import Stack
from tests.support.waiting import eventually

RETRY_SECONDS = 0.3


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    folder = tmp_path_factory.mktemp("providers")
    write_self_signed(folder / "cert.pem", folder / "key.pem")
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(folder / "cert.pem", folder / "key.pem")
    with Provider(tls=tls, password="p@ss,word") as first, Provider(tls=tls, implicit_tls=True) as second:
        second.extensions = []
        urls = f"smtp+starttls://user:p%40ss%2Cword@127.0.0.1:{first.port}?concurrency=4"
        urls += f",smtps://127.0.0.1:{second.port}?concurrency=4"
        settings = {"provider_ca": folder / "cert.pem", "retry_base_seconds": RETRY_SECONDS, "max_attempts": 6}
        with Stack(folder / "data", replicas=4, providers=urls, **settings) as stack:
            yield stack, first, second


@pytest.fixture
def stack(rig):
    stack, first, second = rig
    first.up = second.up = True
    first.password, first.default_step = "p@ss,word", Step
    return stack


def send_many(account, count):
    recipients = [unique_address() for _ in range(count)]
    batch = [account.email(to=recipients[at : at + 100]) for at in range(0, count, 100)]
    ok(account.post(batch, path="/emails/batch"), 202)
    return recipients


def copies(rig, recipients):
    return {len(rig[1].stored[to]) + len(rig[2].stored[to]) for to in recipients}


def test_four_dispatchers_send_2000_jobs_once_each(stack, rig):
    account = stack.new_account(2000)
    recipients = send_many(account, 2000)

    account.wait_for_credits(0, seconds=120)
    assert copies(rig, recipients) == {1}
    assert all('"attempt"' in stack.log(f"dispatcher{suffix}") for suffix in ("", "-2", "-3", "-4"))
    assert not rig[2].connections and rig[1].connections <= 4 * 4
    assert "p@ss" not in stack.log("dispatcher") + str(account.timeline(account.jobs()[0]["id"]))


@pytest.mark.parametrize("credits", [1, 0])
def test_simultaneous_duplicates_across_replicas_agree(stack, credits):
    for _ in range(3):
        account = stack.new_account(credits)
        body = account.email()
        with ThreadPoolExecutor(40) as pool:
            responses = list(pool.map(account.post, [body] * 40, ["k"] * 40))
        answers = {(response.status_code, response.json().get("id")) for response in responses}
        assert answers == ({(202, account.jobs()[0]["email_id"])} if credits else {(402, None)})
        account.wait_for_credits(0)


def test_with_the_first_provider_down_mail_goes_by_the_second_which_needs_7_bit(stack, rig):
    _, first, second = rig
    first.up = False
    account, to = stack.new_account(), unique_address()
    message = account.message("Content-Type: text/plain; charset=utf-8", body="Grüße\r\n")

    [job_id] = job_ids_in(account.submit(message, [to]))
    account.wait(job_id, attempts=1)
    received = second.wait_for(to)
    assert received.content.isascii() and received.message.get_content() == "Grüße\r\n"
    assert verifies(received.content, ok(account.api.get("/domains"))["data"][0]["records"])
    assert account.timeline(job_id)[-1]["provider"] == f"smtps://127.0.0.1:{second.port}"


def test_a_wrong_password_retries_and_blocks_nothing(stack, rig):
    _, first, second = rig
    first.password, second.up = "changed", False
    first.drop_connections()
    account = stack.new_account()

    job_id = account.send_job()
    account.wait(job_id, "queued", error="provider_unavailable")
    first.password = "p@ss,word"
    account.wait(job_id)
    assert account.suppressed() == {}


def test_a_backlog_outlasts_ten_retry_periods_with_both_providers_down(stack, rig):
    _, first, second = rig
    first.up = second.up = False
    account = stack.new_account(1000)
    recipients = send_many(account, 1000)

    outage_ends = time.monotonic() + 20 * RETRY_SECONDS
    eventually(lambda: time.monotonic() > outage_ends)
    assert sum(job["attempts"] for job in account.jobs()) < 500
    assert "sendy_provider_circuit_open" in stack.metrics("dispatcher") and "circuit opened" in stack.log("dispatcher")
    first.up = second.up = True
    account.wait_for_credits(0, seconds=120)
    assert copies(rig, recipients) == {1}


def test_every_job_finishes_after_a_provider_throttles_and_recovers(stack, rig):
    _, first, second = rig
    first.default_step, second.up = lambda: Step(data="454 4.7.0 Throttling failure"), False
    account = stack.new_account(200)
    recipients = send_many(account, 200)

    eventually(lambda: any("error" in job for job in account.jobs()))
    first.default_step = Step
    account.wait_for_credits(0, seconds=60)
    assert copies(rig, recipients) == {1}


def test_restarting_every_service_with_sigterm_under_load_duplicates_nothing(stack, rig):
    rig[1].default_step = lambda: Step(hold_seconds=0.3)
    account = stack.new_account(3000)
    recipients = send_many(account, 3000)

    services = [path.stem for path in stack.data.glob("run/*.pid") if path.stem not in ("postgres", "kafka", "mailpit")]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(stack.end, sorted(services), [signal.SIGTERM] * len(services)))
    assert 0 in copies(rig, recipients), "The load ended before the restarts did"
    rig[1].default_step = Step
    account.wait_for_credits(0, seconds=120)
    assert copies(rig, recipients) == {1}
    assert not stack.sql("intake", "SELECT FROM job_events WHERE error_code = 'attempt_interrupted'")
