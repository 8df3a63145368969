"""Amazon SES and SNS, against a fake on loopback."""

import base64
import itertools
import json
import signal
import time

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from tests.support.account import job_ids_in, ok, refused, unique_address
from tests.support.amazon import TOPIC, Amazon
from tests.support.signatures import verifies
from tests.support.stack import Stack
from tests.support.waiting import eventually

RATE = 20
HARD_BOUNCE = {"bounceType": "Permanent", "bounceSubType": "General", "bouncedRecipients": [{"diagnosticCode": "550"}]}

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def amazon():
    with Amazon() as fake:
        yield fake


@pytest.fixture(scope="module")
def stack(tmp_path_factory, amazon):
    aws = {"AWS_ENDPOINT_URL": amazon.url, "AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "test"}
    with Stack(
        tmp_path_factory.mktemp("ses"),
        environment=aws,
        providers=f"ses://eu-west-1?configuration_set=events&rate={RATE}",
        sns_topics=TOPIC,
        sns_endpoint_url=amazon.url,
        retry_base_seconds=0.2,
        provider_timeout_seconds=3,
    ) as running:
        yield running


def post(stack, body):
    return stack.client("none").post("/feedback/ses", content=json.dumps(body), headers={"Content-Type": "text/plain"})


def event(job_id, kind, **details):
    return json.dumps({"eventType": kind, "mail": {"tags": {"sendy_job_id": [job_id]}}, "newField": 1, **details})


def test_a_send_is_raw_tagged_signed_and_preceded_by_its_domains_key(account, amazon):
    to = unique_address()
    job = account.wait(account.send_job(to=to), attempts=1)

    [send] = amazon.sends[to]
    records = ok(account.api.get("/domains"))["data"][0]["records"]
    assert (send["EmailTags"], send["ConfigurationSetName"]) == (
        [{"Name": "sendy_job_id", "Value": job["id"]}],
        "events",
    )
    assert verifies(send["content"].replace(job["message_id"].encode(), b"<replaced@amazonses.com>"), records)
    key = serialization.load_der_private_key(
        base64.b64decode(amazon.identities[account.domain]["DomainSigningPrivateKey"]), None
    )
    public = key.public_key().public_bytes(serialization.Encoding.DER, serialization.PublicFormat.SubjectPublicKeyInfo)
    assert records[1]["value"].endswith(base64.b64encode(public).decode())


def test_a_domains_new_key_replaces_its_old_one(stack, account, amazon):
    account.wait(account.send_job())
    heir = stack.new_account()
    moved = ok(stack.admin.post(f"/domains/{account.domain}/transfer", json={"account_id": heir.id}))

    heir.wait(heir.send_job(**{"from": account.sender}))
    assert moved["records"][1]["name"].startswith(amazon.identities[account.domain]["DomainSigningSelector"])


@pytest.mark.parametrize(
    ("bits", "selector", "cause"), [(3072, "mine", "has 3072"), (2048, "my_key", "selector"), (2048, "a.b", "selector")]
)
def test_a_key_that_ses_would_not_take_is_refused_with_the_cause(account, bits, selector, cause):
    pem = rsa.generate_private_key(65537, bits).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    key, [domain] = {"selector": selector, "private_key": pem.decode()}, ok(account.api.get("/domains"))["data"]
    added = {"name": f"new.{account.domain}"} | {f"dkim_{name}": value for name, value in key.items()}

    for path, body in (("/domains", added), (f"/domains/{domain['id']}/dkim-keys", key)):
        message = refused(account.api.post(path, json=body), 400, "invalid_request")
        assert "SES" in message and cause in message


@pytest.mark.parametrize(
    "trouble",
    [
        lambda _: (429, "TooManyRequestsException", "Maximum sending rate exceeded."),
        lambda _: (503, "ServiceUnavailable", "Try again."),
        lambda _: (403, "UnrecognizedClientException", "The security token is invalid."),
        lambda _: time.sleep(4),
    ],
    ids=["throttled", "unavailable", "wrong credentials", "timeout"],
)
def test_trouble_is_retried_by_sendy_and_never_unseen_by_the_sdk(account, amazon, trouble):
    to = unique_address()
    amazon.scripts[to].append(trouble)

    account.wait(account.send_job(to=to), attempts=2)
    assert len(amazon.sends[to]) == 2
    account.wait_for_credits(99)


def test_an_identity_that_ses_has_not_verified_yet_retries_and_bad_content_fails(account, amazon):
    amazon.unverified.add(account.domain)
    job_id, to = account.send_job(), unique_address()
    account.wait(job_id, "queued", error="provider_unavailable")
    amazon.unverified.clear()
    account.wait(job_id)

    amazon.scripts[to].append(lambda _: (400, "MessageRejected", "Message contains a virus."))
    account.wait(account.send_job(to=to), "failed", error="provider_rejected")
    assert account.suppressed() == {}


def test_mail_that_came_signed_and_with_a_return_path_is_sent(account):
    message = account.message("DKIM-Signature: v=1; d=other.example; b=AAAA", "Return-Path: <a@other.example>")
    [job_id] = job_ids_in(account.submit(message, [unique_address()]))
    account.wait(job_id)


def test_an_identity_whose_verification_failed_is_tried_again(account, amazon):
    account.wait(account.send_job())
    amazon.failed.add(account.domain)

    account.wait(account.send_job())
    assert [method for _, method, domain in amazon.other_calls if domain == account.domain] == ["POST", "GET", "PUT"]


def test_a_restart_makes_one_call_a_domain_and_one_a_second(stack, amazon):
    accounts = [stack.new_account() for _ in range(3)]
    for account in accounts:
        account.wait(account.send_job())
    stack.restart("dispatcher", signal.SIGTERM)
    amazon.other_calls.clear()

    for account, job_id in [(account, account.send_job()) for account in accounts * 2]:
        account.wait(job_id, attempts=1)
    eventually(lambda: len(amazon.other_calls) >= 3)
    times, methods, _ = zip(*amazon.other_calls, strict=True)
    assert methods == ("GET",) * 3 and all(later - earlier >= 1 for earlier, later in itertools.pairwise(times))


def test_the_providers_rate_is_kept(account, amazon):
    account.wait(account.send_job())
    recipients = [unique_address() for _ in range(2 * RATE)]
    started = time.monotonic()
    account.send(to=recipients)

    account.wait_for_credits(99 - 2 * RATE)
    assert max(amazon.sends[to][0]["time"] for to in recipients) - started >= (2 * RATE - 1) / RATE


def test_a_bounce_that_comes_before_the_send_call_returns_counts(stack, account, amazon):
    to = unique_address()

    def bounce_first(body):
        ok(post(stack, amazon.signed_post(event(body["EmailTags"][0]["Value"], "Bounce", bounce=HARD_BOUNCE))))

    amazon.scripts[to].append(bounce_first)
    account.wait(account.send_job(to=to), delivery_status="bounced")
    assert account.suppressed() == {to: "hard_bounce"}
    account.wait_for_credits(99)


def test_events_twice_and_out_of_order_give_one_result(stack, account, amazon):
    job = account.wait(account.send_job())

    for version in "12":
        for kind in ("Complaint", "Open", "Delivery", "DeliveryDelay", "Send"):
            ok(post(stack, amazon.signed_post(event(job["id"], kind), version, Subject="Amazon SES")))
    assert [entry["type"] for entry in account.timeline(job["id"])[2:]] == ["job.accepted", "job.complained"]
    assert account.suppressed() == {job["recipient"]: "complaint"}


@pytest.mark.parametrize(
    ("kind", "details", "status"),
    [
        ("Bounce", {"bounce": HARD_BOUNCE | {"bounceSubType": "OnAccountSuppressionList"}}, "bounced"),
        ("Bounce", {"bounce": {"bounceType": "Transient", "bounceSubType": "MailboxFull"}}, "soft_bounced"),
        ("Bounce", {"bounce": {"bounceType": "Undetermined"}}, "soft_bounced"),
        ("Complaint", {"complaint": {"complaintFeedbackType": "not-spam"}}, "unknown"),
    ],
)
def test_these_events_block_nothing(stack, account, amazon, kind, details, status):
    job = account.wait(account.send_job())

    ok(post(stack, amazon.signed_post(event(job["id"], kind, **details))))
    assert (account.job(job["id"])["delivery_status"], account.suppressed()) == (status, {})


def test_an_identitys_notification_is_matched_by_the_signed_header(stack, account, amazon):
    job = account.wait(account.send_job())
    name, value = amazon.sends[job["recipient"]][0]["content"].partition(b"\r\n")[0].decode().split(": ")

    message = {"notificationType": "Delivery", "mail": {"headers": [{"name": name, "value": value}]}}
    ok(post(stack, amazon.signed_post(json.dumps(message))))
    assert account.job(job["id"])["delivery_status"] == "delivered"


def test_forged_posts_change_nothing(stack, account, amazon):
    job = account.wait(account.send_job())
    message = event(job["id"], "Bounce", bounce=HARD_BOUNCE)

    for forged in (
        amazon.signed_post("{}") | {"Message": message},
        amazon.signed_post(message, TopicArn=TOPIC.replace("123456789012", "999999999999")),
        amazon.signed_post(message) | {"SigningCertURL": f"{amazon.url}/own.pem"},
    ):
        refused(post(stack, forged), 403, "permission_denied")
    refused(post(stack, json.loads(message)), 400, "invalid_request")
    ok(post(stack, amazon.signed_post("not an event")))
    assert account.job(job["id"]) == job and "/own.pem" not in amazon.fetched
    assert stack.log("dispatcher").count("feedback ignored") >= 5


def test_a_subscription_is_confirmed_and_an_event_that_cannot_be_stored_is_refused_for_now(stack, account, amazon):
    fields = {"Type": "SubscriptionConfirmation", "Token": "t0ken", "SubscribeURL": f"{amazon.url}/unused"}
    ok(post(stack, amazon.signed_post("Please confirm", **fields)))
    assert amazon.fetched[-1].startswith("/?Action=ConfirmSubscription") and amazon.fetched[-1].endswith("t0ken")

    bounce = amazon.signed_post(event(account.wait(account.send_job())["id"], "Bounce", bounce=HARD_BOUNCE))
    with stack.frozen("suppression"):
        refused(post(stack, bounce), 503, "unavailable")
