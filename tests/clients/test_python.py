"""The Python client against Sendy."""

import json
import pickle
import socket
import time
import tomllib
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from email.mime.image import MIMEImage
from importlib.metadata import version

import pytest
from django.conf import settings
from django.core import mail
from django.test import override_settings
from django.utils.functional import lazystr

from sendy_client import AsyncSendy, Sendy, SendyError, WebhookError, verify_webhook
from tests.support.account import ok, unique_address
from tests.support.checkout import ROOT
from tests.support.waiting import eventually
from tests.support.webhook_receiver import Receiver

FILE = bytes([0, 1, 254, 255])


@pytest.fixture(autouse=True)
def direct(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")


@pytest.fixture
def sendy(stack, account):
    with Sendy(stack.env["SENDY_API_URL"], account.key) as client:
        yield client


def test_pythons_own_values_are_sent_and_lists_page_by_themselves(sendy, account, provider):
    sendy.request("POST", "/templates", {"name": "bill", "subject": "Bill", "text": "Pay {{ total }}"})
    template = {"id": "bill", "variables": {"total": Decimal("12.50")}}
    body = account.email(text=None, template=template, attachments=[{"filename": "a.bin", "content": FILE}])
    sent = sendy.send(body)
    message = provider.wait_for(body["to"]).message
    assert message.get_body().get_content() == "Pay 12.50" and next(message.iter_attachments()).get_content() == FILE

    later = datetime.now(UTC) + timedelta(days=1)
    batch = sendy.send_batch([account.email(scheduled_at=later) for _ in range(4)], "batch")
    assert {sendy.cancel_email(each["id"])["last_event"] for each in batch} == {"canceled"}
    assert {each["id"] for each in sendy.emails(limit=2)} == {each["id"] for each in (sent, *batch)}
    assert len(list(sendy.jobs(status="failed", limit=3, created_before=later))) == 4
    assert list(sendy.job_events(sent["jobs"][0]["id"]))[-1]["type"] == "job.queued"


def test_a_refusal_has_its_name_and_field_and_survives_a_task_queue(sendy, account):
    with pytest.raises(SendyError) as raised:
        sendy.send_batch([account.email(), account.email(to="nobody")], "k")
    error = pickle.loads(pickle.dumps(raised.value))
    assert (error.name, error.status, error.retryable, error.idempotency_key) == ("invalid_request", 400, False, "k")
    assert [(each["index"], each["field"]) for each in error.errors] == [(1, "to")]
    with pytest.raises(SendyError) as raised:
        sendy.send(account.email(to="nobody"))
    assert raised.value.field == "to"


def test_a_rerun_with_a_changed_list_mails_nobody_twice_and_a_bad_email_fails_alone(sendy, account):
    emails = {f"digest/{n}": account.email() for n in range(4)}
    sendy.send_many(emails)
    rerun = [
        *list(emails.items())[2:],
        ("digest/1", account.email()),
        ("naive", account.email(scheduled_at=datetime(2030, 1, 1))),  # noqa: DTZ001
        (None, account.email()),
        ("é", account.email()),
        ("digest/new", account.email()),
    ]
    outcomes = [each.error.name if each.error else each.email["replayed"] for each in sendy.send_many(iter(rerun))]
    refusals = ["idempotency_conflict", "invalid_request", "idempotency_key_required", "invalid_idempotency_key"]
    assert outcomes == [True, True, *refusals, False] and len(account.jobs()) == 5


def test_a_rate_limit_is_waited_out(sendy, account):
    account.update(rate_limit=2)
    sendy.send(account.email(to=[unique_address() for _ in range(5)]))
    assert sendy.send(account.email())["id"] and len(account.jobs()) == 6


def test_an_outage_costs_one_emails_retries():
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        with Sendy(f"http://127.0.0.1:{held.getsockname()[1]}", "key", retries=1) as sendy:
            errors = [each.error for each in sendy.send_many({"a": {}, "b": {}}, concurrency=1)]
    assert [(each.name, each.retryable, each.idempotency_key) for each in errors] == [
        ("no_answer", True, key) for key in "ab"
    ]
    assert "Not tried" in errors[1].message


@pytest.mark.anyio
async def test_the_async_client_does_the_same(stack, account):
    assert {*dir(Sendy)} - {*dir(AsyncSendy)} == {"__enter__", "__exit__"}
    async with AsyncSendy(stack.env["SENDY_API_URL"] + "/v1/", account.key) as sendy:
        results = await sendy.send_many({key: account.email() for key in "abc"})
        [batched] = await sendy.send_batch([account.email()])
        assert {each["id"] async for each in sendy.emails(limit=2)} == {
            batched["id"],
            *(r.email["id"] for r in results),
        }
        with pytest.raises(SendyError, match="not_found"):
            await sendy.get_job("..")


def test_a_webhook_is_taken_only_with_its_own_body_secret_and_time(account, monkeypatch):
    with Receiver() as receiver:
        secret = ok(account.api.post("/webhooks", json={"url": receiver.url, "events": ["job.accepted"]}))["secret"]
        job_id = account.send_job()
        post = eventually(lambda: receiver.posts)[0]

    assert verify_webhook(post.body, post.headers, secret)["data"]["job_id"] == job_id
    odd = post.headers | {"webhook-signature": "v1,é"}
    for given in (
        (post.body + b" ", post.headers, secret),
        (post.body, post.headers, "AAAA"),
        (post.body, odd, secret),
    ):
        with pytest.raises(WebhookError, match="No signature"):
            verify_webhook(*given)
    with monkeypatch.context() as patch, pytest.raises(WebhookError, match="five minutes"):
        patch.setattr(time, "time", lambda now=time.time: now() + 600)
        verify_webhook(post.body, post.headers, secret)


def test_django_sends_through_the_backend(stack, account, provider):
    if not settings.configured:
        settings.configure()
    to, hidden = unique_address(), unique_address()

    def send(subject, **options):
        headers = {"Reply-To": "a@example.org, B <b@example.org>", "X-Order": 7}
        message = mail.EmailMultiAlternatives(lazystr(subject), "Hi", account.sender, [to], [hidden], headers=headers)
        message.attach_alternative('<img src="cid:logo">', "text/html")
        message.attach("note.txt", "Grüße")
        logo = MIMEImage(FILE, "png")
        logo["Content-ID"] = "<logo>"
        message.attach(logo)
        message.idempotency_key, message.sendy = "receipt/1", {"tags": [{"name": "kind", "value": "receipt"}]}
        return message.send(**options) and message.sendy_email["id"]

    backend = "sendy_client.django.EmailBackend"
    with override_settings(EMAIL_BACKEND=backend, SENDY_API_URL=stack.env["SENDY_API_URL"], SENDY_API_KEY=account.key):
        assert send("Receipt") == send("Receipt")
        with pytest.raises(SendyError, match="idempotency_conflict"):
            send("Changed")
        assert send("Changed", fail_silently=True) == 0
        assert mail.send_mass_mail([("Hi", "Hi", account.sender, each) for each in ([unique_address()], [])]) == 1

    message = provider.wait_for(hidden).message
    assert (message["To"], message["X-Order"], len(message["Reply-To"].addresses)) == (to, "7", 2)
    leaves = [part.get_content() for part in message.walk() if not part.is_multipart()]
    assert leaves == ["Hi", '<img src="cid:logo">', FILE, "Grüße"]
    assert len(account.jobs(tag="kind:receipt")) == 2


def test_the_clients_have_sendys_version():
    python = tomllib.loads((ROOT / "clients/python/pyproject.toml").read_text())["project"]
    typescript = json.loads((ROOT / "clients/typescript/package.json").read_text())
    assert python["version"] == typescript["version"] == version("sendy")
