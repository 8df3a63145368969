"""Two default relays behind TLS, a third for routes, and four replicas each of intake and the dispatcher."""

import json
import signal
import ssl
import subprocess
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from sendy_deploy.certificates import write_self_signed
from tests.support.account import job_ids_in, ok, refused, unique_address
from tests.support.provider import Provider, Step
from tests.support.signatures import verifies
from tests.support.stack import SENDY, Stack, clean_environment
from tests.support.waiting import eventually

RETRY_SECONDS = 0.3
DISPATCHERS = ["dispatcher", "dispatcher-2", "dispatcher-3", "dispatcher-4"]

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    folder = tmp_path_factory.mktemp("providers")
    write_self_signed(folder / "cert.pem", folder / "key.pem")
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(folder / "cert.pem", folder / "key.pem")
    with (
        Provider(tls=tls, password="p@ss,word") as first,
        Provider(tls=tls, implicit_tls=True) as second,
        Provider() as spare,
    ):
        second.extensions = []
        urls = f"smtp+starttls://user:p%40ss%2Cword@127.0.0.1:{first.port}?concurrency=4&name=first"
        urls += f",smtps://127.0.0.1:{second.port}?concurrency=4,{spare.url}?name=spare&default=false"
        settings = {"provider_ca": folder / "cert.pem", "retry_base_seconds": RETRY_SECONDS, "max_attempts": 6}
        with Stack(folder / "data", replicas=4, providers=urls, **settings) as stack:
            yield stack, first, second, spare


@pytest.fixture
def stack(rig):
    stack, first, second, spare = rig
    first.up = second.up = spare.up = True
    second.default_step = spare.default_step = Step
    first.password, first.default_step = "p@ss,word", Step
    return stack


def send_many(account, count):
    recipients = [unique_address() for _ in range(count)]
    batch = [account.email(to=recipients[at : at + 100]) for at in range(0, count, 100)]
    ok(account.post(batch, path="/emails/batch"), 202)
    return recipients


def copies(rig, recipients):
    return {len(rig[1].stored[to]) + len(rig[2].stored[to]) for to in recipients}


def open_circuits(stack):
    return sum('sendy_provider_circuit_open{provider="first"} 1.0' in stack.metrics(part) for part in DISPATCHERS)


def listed(stack, name):
    return next(each for each in ok(stack.admin.get("/providers"))["data"] if each["name"] == name)


def test_four_dispatchers_send_2000_jobs_once_each(stack, rig):
    account, connections = stack.new_account(2000), rig[1].connections
    recipients = send_many(account, 2000)

    account.wait_for_credits(0, seconds=120)
    assert copies(rig, recipients) == {1}
    assert all('"attempt"' in stack.log(part) for part in DISPATCHERS)
    assert not any(rig[3].stored[to] for to in recipients) and rig[1].connections - connections <= 4 * 4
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
    _, first, second, _ = rig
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
    _, first, second, _ = rig
    first.password, second.up = "changed", False
    first.drop_connections()
    account = stack.new_account()

    job_id = account.send_job()
    account.wait(job_id, "queued", error="provider_unavailable")
    first.password = "p@ss,word"
    account.wait(job_id)
    assert account.suppressed() == {}


def test_a_backlog_outlasts_ten_retry_periods_with_both_providers_down(stack, rig):
    _, first, second, _ = rig
    first.up = second.up = False
    account = stack.new_account(1000)
    recipients = send_many(account, 1000)

    outage_ends = time.monotonic() + 20 * RETRY_SECONDS
    eventually(lambda: time.monotonic() > outage_ends)
    assert sum(job["attempts"] for job in account.jobs()) < 500
    eventually(lambda: open_circuits(stack))
    first.up = second.up = True
    account.wait_for_credits(0, seconds=120)
    assert copies(rig, recipients) == {1}


def test_every_job_finishes_after_a_provider_throttles_and_recovers(stack, rig):
    _, first, second, _ = rig
    first.default_step, second.up = lambda: Step(data="454 4.7.0 Throttling failure"), False
    account = stack.new_account(200)
    recipients = send_many(account, 200)

    eventually(lambda: any("error" in job for job in account.jobs()))
    first.default_step = Step
    account.wait_for_credits(0, seconds=60)
    assert copies(rig, recipients) == {1}


@pytest.mark.parametrize("reply", ["550 5.4.5 Daily user sending quota exceeded", "554 5.7.0 Your plan has lapsed"])
def test_with_the_first_provider_over_its_quota_1000_jobs_all_go_by_the_second(stack, rig, reply):
    _, first, second, _ = rig
    first.default_step = lambda: Step(data=reply)
    account = stack.new_account(1000)
    recipients = send_many(account, 1000)

    eventually(lambda: all(second.stored[to] for to in recipients), seconds=120)
    account.wait_for_credits(0)
    assert copies(rig, recipients) == {1}
    eventually(lambda: listed(stack, "first")["last_error"] == reply)


def test_a_burst_gets_through_a_limit_that_is_told_with_a_5xx(stack, rig):
    spare, by_second = rig[3], Counter()

    def twenty_a_second():
        by_second[second := int(time.monotonic())] += 1
        return Step(data="550 Too many requests. See the response headers.") if by_second[second] > 20 else Step()

    spare.default_step = twenty_a_second
    account = stack.new_account(100)
    account.update(providers=["spare"])
    recipients = send_many(account, 100)

    account.wait_for_credits(0, seconds=120)
    assert {len(spare.stored[to]) for to in recipients} == {1}


def test_a_provider_is_up_again_though_its_mail_was_purged(stack, rig):
    rig[3].up = False
    account = stack.new_account(100)
    account.update(providers=["spare"])
    send_many(account, 100)
    eventually(lambda: listed(stack, "spare")["state"] == "down")

    ok(stack.admin.post(f"/accounts/{account.id}/purge", json={}))
    account.wait_for_credits(100)
    rig[3].up = True
    eventually(lambda: listed(stack, "spare")["state"] == "up")


def test_with_no_second_provider_they_all_go_once_it_recovers(stack, rig):
    spare = rig[3]
    spare.default_step = lambda: Step(data="550 5.4.5 Daily sending quota exceeded for hi@example.com")
    account = stack.new_account(1000)
    account.update(providers=["spare"])
    recipients = send_many(account, 1000)

    eventually(lambda: listed(stack, "spare")["state"] == "down")
    assert listed(stack, "spare")["last_error"] == "550 5.4.5 Daily sending quota exceeded for <address>"
    spare.default_step = Step
    account.wait_for_credits(0, seconds=120)
    assert {len(spare.stored[to]) for to in recipients} == {1} and copies(rig, recipients) == {0}


def test_a_provider_that_hangs_on_one_accounts_route_delays_no_other_account(stack, rig):
    spare, release = rig[3], threading.Event()
    spare.default_step = lambda: Step(hold_rcpt=release)
    stuck, other = stack.new_account(300), stack.new_account()
    stuck.update(providers=["spare"])
    send_many(stuck, 300)
    eventually(lambda: spare.hanging >= 46)

    other.wait(other.send_job(), attempts=1)
    assert not any("error" in job for job in stuck.jobs()), "It waited until the hangs timed out"
    release.set()
    stuck.wait_for_credits(0, seconds=60)


def test_recipients_on_whom_a_shared_relay_hangs_delay_no_other_account(stack, rig):
    spare, release = rig[3], threading.Event()
    stuck, other = stack.new_account(300), stack.new_account()
    stuck.update(providers=["spare"])
    other.update(providers=["spare"])
    to = spare.script(unique_address(), Step())
    spare.default_step = lambda: Step(hold_rcpt=release)
    send_many(stuck, 300)
    eventually(lambda: spare.hanging == 4 * 46)

    other.wait(other.send_job(to=to), attempts=1)
    assert not any("error" in job for job in stuck.jobs()), "It waited until the hangs timed out"
    release.set()
    stuck.wait_for_credits(0, seconds=60)


def test_providers_are_listed_and_an_unknown_name_is_refused(stack, rig):
    account = stack.new_account()
    names = ["first", f"smtps://127.0.0.1:{rig[2].port}", "spare"]

    done = subprocess.check_output([*SENDY, "providers", "list", "--json"], env=clean_environment() | stack.env)
    assert [(each["name"], each["default"]) for each in json.loads(done)] == [(name, name != "spare") for name in names]
    message = refused(
        stack.admin.patch(f"/accounts/{account.id}", json={"providers": ["spore"]}), 400, "invalid_request"
    )
    assert "spore" in message and "spare" in message


def test_mail_waits_while_its_route_names_only_a_provider_that_is_gone(stack):
    account = stack.new_account()
    stack.sql("intake", "UPDATE accounts SET providers = '{gone}' WHERE id = $1", account.id)
    job_id = account.send_job()

    eventually(lambda: account.timeline(job_id)[-1]["type"] == "job.retrying")
    account.update(providers=["spare"])
    account.wait(job_id, attempts=1)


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
