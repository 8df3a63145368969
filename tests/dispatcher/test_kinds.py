"""What each kind of provider is sent, and how its posts are checked and read."""

import asyncio
import email
import json
import uuid
from functools import partial

import grpc
import pytest
from anymail.exceptions import AnymailWebhookValidationFailure
from django.conf import settings as django_settings
from django.test import RequestFactory
from django.utils.module_loading import import_string
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import SecretStr

from sendy_common.errors import SendyError
from sendy_dispatcher.feedback.ses_events import SesEvent
from sendy_dispatcher.feedback.webhooks import Webhooks
from sendy_dispatcher.kinds import make_kind
from sendy_dispatcher.marks import Marks
from sendy_dispatcher.providers.urls import parse_providers
from tests.support.webhook_providers import FAKES, FULL, Mailgun, Post, SendGrid

MARKS = Marks(SecretStr("s" * 40), "bounces.example.com")
JOB = str(uuid.UUID(int=7))
MARK = MARKS.mark(JOB)
MESSAGE = b"From: hi@example.com\r\nSubject: Hello\r\n\r\nX-PM-Tag: part of the body\r\n"

each_fake = pytest.mark.parametrize("fake", [fake() for fake in FAKES], ids=lambda fake: fake.kind)


class Intake:
    def __init__(self):
        self.stored = []
        self.unsubscribed = []
        self.room = 10_000

    async def Unsubscribe(self, request):
        self.unsubscribed.append(request.id)

    async def RecordFeedback(self, feedback):
        if len(self.stored) >= self.room:
            raise grpc.aio.AioRpcError(grpc.StatusCode.UNAVAILABLE, grpc.aio.Metadata(), grpc.aio.Metadata())
        self.stored.append(feedback)


class Receiver:
    def __init__(self, fake, webhook_key=None):
        self.intake = Intake()
        kind = make_kind(fake.kind, fake.webhook_key if webhook_key is None else webhook_key)
        another_account = make_kind(fake.kind, type(fake)().webhook_key)
        webhooks = Webhooks(self.intake, self.intake, MARKS, {"other": another_account, "ours": kind})
        self._receive = partial(webhooks.receive, fake.kind)

    def take(self, post):
        """Returns the name of the error, if there is one."""
        try:
            return asyncio.run(self._receive(post.headers, post.body))
        except SendyError as error:
            return error.name


def event_of(fake, what, mark=MARK):
    sent = email.message_from_bytes(make_kind(fake.kind).headers(mark) + MESSAGE)
    return fake.event(what, "to@example.org", fake.metadata(sent))


def anymail_reads(fake, post):
    if not django_settings.configured:
        django_settings.configure()
    view_name, options = {
        "sendgrid": ("SendGrid", {"tracking_webhook_verification_key": fake.webhook_key}),
        "mailgun": ("Mailgun", {"webhook_signing_key": fake.webhook_key}),
        "postmark": ("Postmark", {"webhook_secret": f"postmark:{fake.webhook_key}"}),
    }[fake.kind]
    view = import_string(f"anymail.webhooks.{fake.kind}.{view_name}TrackingWebhookView")(**options)
    headers = {name: value for name, value in post.headers.items() if name != "content-type"}
    request = RequestFactory().post("/", post.body, "application/json", headers=headers)
    assert view.post(request).status_code == 200
    [event] = view.parse_events(request)
    return event


@each_fake
@pytest.mark.parametrize(
    ("what", "ours", "anymails"),
    [
        ("delivery", [("delivered", False)], {"delivered"}),
        ("delay", [("delayed", False)], {"deferred"}),
        ("soft bounce", [("soft_bounced", False)], {"bounced"}),
        ("hard bounce", [("bounced", False)], {"bounced"}),
        ("full mailbox called permanent", [("soft_bounced", False)], {"bounced"}),
        ("complaint", [("complained", False)], {"complained"}),
        ("drop by its list", [("bounced", True)], {"rejected", "bounced", "failed"}),
        ("other drop", [("soft_bounced", False)], {"rejected", "failed"}),
        ("unsubscribe", [], {"unsubscribed"}),
        ("open", [], {"opened"}),
    ],
)
def test_sendy_and_anymail_accept_the_same_posts(fake, what, ours, anymails):
    post, receiver = fake.signed(event_of(fake, what)), Receiver(fake)

    assert [receiver.take(post), receiver.take(post)] == [None, None]
    assert [(each.delivery_status, each.from_shared_list) for each in receiver.intake.stored] == ours
    assert all((each.job_id, each.provider) == (JOB, "ours") for each in receiver.intake.stored)
    assert receiver.intake.unsubscribed == [JOB] * (what == "unsubscribe")
    theirs = anymail_reads(fake, post)
    assert theirs.event_type in anymails
    assert (theirs.recipient, theirs.metadata) == ("to@example.org", {"sendy_job": MARK})


@each_fake
def test_sendy_and_anymail_refuse_a_post_under_another_key(fake):
    forged, receiver = type(fake)().signed(event_of(fake, "hard bounce")), Receiver(fake)

    assert (receiver.take(forged), receiver.intake.stored) == ("unauthenticated", [])
    with pytest.raises(AnymailWebhookValidationFailure):
        anymail_reads(fake, forged)


@each_fake
def test_with_no_webhook_key_every_post_is_refused(fake):
    forger = type(fake)()
    forger.webhook_key = ""
    assert Receiver(fake, webhook_key="").take(forger.signed(event_of(fake, "hard bounce"))) == "unauthenticated"


@each_fake
@pytest.mark.parametrize("body", [b"", b"\xff", b"[" * 100_000, b'{"signature": {"token": "\\ud800"}}'], ids=len)
def test_junk_is_refused_as_unauthenticated(fake, body):
    junk = dict.fromkeys(["authorization", "x-twilio-email-event-webhook-signature"], "Basic é")
    assert Receiver(fake).take(Post.of(body, junk)) == "unauthenticated"


@each_fake
@pytest.mark.parametrize("mark", ["", JOB, MARK[:-24] + "0" * 24])
def test_an_event_with_no_valid_mark_is_acknowledged_and_ignored(fake, mark):
    receiver = Receiver(fake)
    assert (receiver.take(fake.signed(event_of(fake, "hard bounce", mark))), receiver.intake.stored) == (None, [])


@each_fake
@settings(max_examples=25)
@given(data=st.data())
def test_any_value_in_any_member_of_an_event_can_be_read(fake, data):
    values = st.recursive(
        st.none() | st.integers() | st.text(), lambda inner: st.lists(inner, max_size=2), max_leaves=2
    )
    event = event_of(fake, data.draw(st.sampled_from(list(fake.EVENTS))))
    members = event[0] if fake.kind == "sendgrid" else event
    members[data.draw(st.sampled_from(list(members)))] = data.draw(values)

    assert Receiver(fake).take(fake.signed(event)) is None


def test_a_mailgun_signature_is_good_for_one_event_and_one_day():
    fake = Mailgun()
    receiver, genuine = Receiver(fake), fake.signed(event_of(fake, "delivery"), age_seconds=8 * 3600)
    swapped = Post.of(json.dumps(json.loads(genuine.body) | {"event-data": event_of(fake, "complaint")}).encode())
    stale = fake.signed(event_of(fake, "complaint"), age_seconds=25 * 3600)

    assert [receiver.take(post) for post in (genuine, swapped, stale)] == [None, "unauthenticated", "unauthenticated"]
    assert [each.delivery_status for each in receiver.intake.stored] == ["delivered"]


def test_a_batch_outlives_its_bad_events_and_goes_on_from_where_it_failed():
    fake, jobs = SendGrid(), [str(uuid.UUID(int=number)) for number in range(30)]
    events = [event for job in jobs for event in event_of(fake, "delivery", MARKS.mark(job))]
    post, receiver = fake.signed([None, {"event": "bounce"}, *events]), Receiver(fake)

    receiver.intake.room = 20
    assert receiver.take(post) == "unavailable"
    receiver.intake.room = 30
    assert receiver.take(post) is None
    assert sorted(each.job_id for each in receiver.intake.stored) == jobs


@pytest.mark.parametrize(
    ("kind", "header"),
    [
        ("sendgrid", b'x-smtpapi : {"filters":\r\n {"bypass_list_management": 1}}'),
        ("sendgrid", b"X-SG-EID: 1"),
        ("mailgun", b"X-Mailgun-Archive-To: https://elsewhere.example"),
        ("postmark", b"X-PM-Metadata-sendy_job: forged"),
        ("ses", b"X-SES-SOURCE-ARN: arn"),
        ("ses", b"DKIM-Signature: v=1;\r\n\tb=abc"),
        ("ses", b"Return-Path: <a@example.com>"),
    ],
)
def test_a_provider_gets_none_of_a_senders_orders(kind, header):
    content = header + b"\r\n" + MESSAGE.replace(b"Subject", header + b"\r\nSubject")
    assert make_kind(kind).clean(content) == MESSAGE
    assert make_kind("").clean(content) == content


@pytest.mark.parametrize(
    ("change", "told"),
    [
        ({"SuppressSending": True, "SuppressionReason": "SpamComplaint"}, "complained"),
        ({"SuppressSending": True, "SuppressionReason": "HardBounce"}, None),
        ({"SuppressSending": False, "SuppressionReason": None}, None),
        ({"RecordType": "Bounce", "Type": "Unsubscribe"}, "unsubscribed"),
    ],
)
def test_postmarks_other_changes_of_subscription(change, told):
    event = make_kind("postmark").read_event({"RecordType": "SubscriptionChange"} | change)
    assert (event and event.delivery_status) == told


@pytest.mark.parametrize("start", ["smtps://h?kind=postmark&", "smtp+starttls://smtp.postmarkapp.com:587?"])
def test_only_bulk_mail_goes_on_postmarks_broadcast_stream(start):
    [url] = parse_providers(f"{start}broadcast_stream=news")
    sent = [email.message_from_bytes(url.make_kind().headers(MARK, bulk=bulk) + MESSAGE) for bulk in (True, False)]
    assert [message["X-PM-Message-Stream"] for message in sent] == ["news", None]


def test_mailgun_gets_no_container_to_unwrap():
    content = b"Content-Type:\r\n Multipart/Mailgun-Variables; boundary=b\r\n" + MESSAGE
    assert email.message_from_bytes(make_kind("mailgun").clean(content)).get_content_type() == "multipart/mixed"


def test_postfix_is_asked_for_notices_only_when_they_come_to_sendy():
    options = partial(make_kind("postfix").envelope_options, MARK)
    assert options(MARKS.return_address(JOB), {"dsn"}) == (f" RET=HDRS ENVID={MARK}", " NOTIFY=SUCCESS,DELAY,FAILURE")
    assert options("hi@example.com", {"dsn"}) == options(MARKS.return_address(JOB), set()) == ("", "")


def test_an_ses_event_finds_a_job_that_was_sent_by_smtp():
    sent = email.message_from_bytes(make_kind("ses", configuration_set="sendy").headers(MARK) + MESSAGE)
    name, value = sent["X-SES-MESSAGE-TAGS"].split("=")
    bounce = {"bounceType": "Permanent", "bouncedRecipients": [{"diagnosticCode": f"smtp; {FULL}"}]}
    event = SesEvent.model_validate({"eventType": "Bounce", "mail": {"tags": {name: [value]}}, "bounce": bounce})

    assert sent["X-SES-CONFIGURATION-SET"] == "sendy"
    assert (event.job_id(MARKS), event.feedback().delivery_status) == (JOB, "soft_bounced")


@pytest.mark.parametrize(
    "options", [("sendgrid", "secret"), ("postfix", "secret"), ("secret",), ("ses", "", "secret\r\nBcc: x")]
)
def test_bad_options_are_refused_without_being_shown(options):
    with pytest.raises(ValueError, match=r"^(has|needs) ") as caught:
        make_kind(*options)
    assert "secret" not in str(caught.value)
