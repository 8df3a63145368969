"""Mail from applications that were written for another service."""

import json
import re

import pytest

from sendy.intake.v1.internal_pb2 import MimeSubmission
from sendy_common.mail.words import encoded_words
from sendy_intake.submissions.from_smtp import draft_from_smtp
from tests.support.account import job_ids_in, ok, refused, unique_address
from tests.support.docs import CHECKOUT


def draft(*headers):
    content = "\r\n".join(["From: a@example.com", *headers, "", "Hi", ""]).encode()
    return draft_from_smtp(MimeSubmission(recipients=["a@example.org"], content=content))


def sendgrid(**members):
    return f"X-SMTPAPI: {json.dumps(members)}"


def enabled(name, enable=1):
    return sendgrid(filters={name: {"settings": {"enable": enable}}})


@pytest.mark.parametrize(
    ("headers", "tags"),
    [
        ([sendgrid(category="a", unique_args={"order": 7})], [("category", "a"), ("order", "7")]),
        (['X-SMTPAPI: {"cate\r\n gory": ["a b",\r\n "\\u00e9"]}'], [("category", "a b"), ("category", "é")]),
        (["X-SMTPAPI: " + encoded_words('{"category": "é"}')], [("category", "é")]),
        (["X-PM-Tag: a", "x-pm-metadata-Order-Id: 7", "Sendy-Tag: tag=a"], [("tag", "a"), ("Order-Id", "7")]),
        (["X-Mailgun-Tag: a", "X-Mailgun-Tag: b"], [("tag", "a"), ("tag", "b")]),
        (['X-Mailgun-Variables: {"a": {"b": true}}', "X-Mailgun-Variables: []"], [("a", '{"b": true}')]),
        ([sendgrid(sub={}, ip_pool="a"), enabled("footer", "0"), enabled("clicktrack")], []),
    ],
)
def test_labels_become_tags_and_do_not_reach_the_recipient(headers, tags):
    drafted = draft(*headers)
    assert drafted.refusal is None
    assert [(tag["name"], tag["value"]) for tag in json.loads(drafted.emails[0].tags_json)] == tags
    assert b"\nx-" not in drafted.emails[0].content.lower()


def test_ses_tags_are_read_and_switches_that_are_off_pass():
    drafted = draft("X-SES-MESSAGE-TAGS: a=1, b=2", "X-Mailgun-Drop-Message: no", "X-PM-TrackOpens: true")
    assert drafted.refusal is None and [tag["value"] for tag in json.loads(drafted.emails[0].tags_json)] == ["1", "2"]


@pytest.mark.parametrize(
    ("header", "named"),
    [
        (sendgrid(section={"-a-": "b"}), "`section`"),
        (sendgrid(send_at=1900000000), "`send_at`"),
        (sendgrid(send_each_at=[1900000000]), "`send_each_at`"),
        (sendgrid(filters={"templates": {"settings": {"template_id": "a"}}}), "`filters.templates`"),
        (enabled("bcc", "1"), "`filters.bcc`"),
        (enabled("subscriptiontrack", True), "`filters.subscriptiontrack`"),
        (enabled("bypass_list_management"), "`filters.bypass_list_management`"),
        ('X-SMTPAPI: {"asm_gr\r\n oup_id": 1\r\n 2}', "`asm_group_id`"),
        ("X-SMTPAPI: {sub: 1}", "JSON object"),
        ('X-SMTPAPI: {"category": "\\ud800"}', "JSON object"),
        ("X-Mailgun-Variables: " + "[" * 9000, "JSON object"),
        (sendgrid(unique_args={"a": "x" * 300}), "become tags"),
        ("X-Mailgun-Deliver-By: Thu, 13 Oct 2033 18:02:00 GMT", "X-Mailgun-Deliver-By"),
        ("X-Mailgun-Template-Name: welcome", "X-Mailgun-Template-Name"),
        ('X-Mailgun-Recipient-Variables: {"a@example.org": {}}', "X-Mailgun-Recipient-Variables"),
        ("X-Mailgun-Drop-Message: yes", "X-Mailgun-Drop-Message"),
        ("X-SES-LIST-MANAGEMENT-OPTIONS: news", "X-SES-LIST-MANAGEMENT-OPTIONS"),
        ("X-PM-Message-Stream: not a name", "X-PM-Message-Stream"),
    ],
    ids=lambda value: value[:40],
)
def test_what_sendy_would_not_carry_out_is_refused_by_name_unless_it_is_a_replay(header, named):
    assert named in draft(header).refusal.message


def test_substitutions_and_a_group_are_refused_by_smtp_and_by_the_api(account):
    header = sendgrid(sub={"-name-": ["Ada"]}, asm_group_id=7)
    code, text = account.submit(account.message(header), [unique_address()])
    assert code == 554 and "`sub`" in text and "`asm_group_id`" in text
    by_api = account.post(account.email(headers=dict([header.split(": ", 1)])))
    assert "`sub`" in refused(by_api, 400, "invalid_request") and account.jobs() == []


def test_a_header_chooses_the_stream(account, provider):
    ok(account.api.post("/streams", json={"name": "weekly", "kind": "bulk"}))
    for headers, stream in (
        (["X-PM-Message-Stream: weekly"], "weekly"),
        (["X-PM-Message-Stream: outbound"], "default"),
        (["X-PM-Message-Stream: broadcast", "Sendy-Stream: weekly"], "weekly"),
    ):
        [job_id] = job_ids_in(account.submit(account.message(*headers), [unique_address()]))
        assert account.job(job_id)["stream"] == stream

    body = account.email(headers={"sendy-stream": "Weekly"})
    assert ok(account.post(body, "k"), 202)["stream"] == "weekly"
    message = provider.wait_for(body["to"]).message
    assert message["List-Unsubscribe"] and "Sendy-Stream" not in message
    assert ok(account.post(body | {"headers": None, "stream": "weekly"}, "k"), 202)["replayed"]
    refused(account.post(body | {"headers": None}, "k"), 409, "idempotency_conflict")
    assert "Sendy-Stream" in refused(account.post(body | {"stream": "default"}), 400, "invalid_request")
    assert "weakly" in refused(account.post(body | {"headers": {"Sendy-Stream": "weakly"}}), 400, "invalid_request")


@pytest.mark.parametrize("own_domain", [True, False])
def test_the_headers_of_resends_rails_mailer_are_taken(account, provider, own_domain):
    return_path, to = f"bounces@{account.domain if own_domain else 'other.example'}", unique_address()
    headers = {"Return-Path": return_path, "References": ["<a@b.example>", "c@d.example"], "X-Priority": 1}
    account.send(to=to, headers=headers)

    received = provider.wait_for(to)
    message = received.message
    assert (message["References"], message["X-Priority"]) == ("<a@b.example> <c@d.example>", "1")
    assert "Return-Path" not in message and "other.example" not in received.sender


def test_laravel_is_pointed_to_smtp_where_its_header_is_the_key(account):
    page = (CHECKOUT / "docs/sdks.md").read_text()
    [header] = re.findall(r"new Headers\(text: \['([\w-]+)'", page.partition("## Laravel")[2])
    message, to = account.message(f"{header}: receipt/1042"), unique_address()
    assert job_ids_in(account.submit(message, [to])) == job_ids_in(account.submit(message, [to]))
