"""Bad input gets the contract's error, and creates and reserves nothing."""

import json

import pytest

from tests.support.account import refused

MB = 1024 * 1024


@pytest.fixture(scope="module")
def sender(stack):
    return stack.new_account()


@pytest.fixture(autouse=True)
def nothing_is_made(sender):
    yield
    assert (sender.jobs(), sender.credits()) == ([], {"available": 100, "reserved": 0})


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"to": "not an address"}, "`to`"),
        ({"to": "a@"}, "`to`"),
        ({"to": '"'}, "`to`"),
        ({"to": []}, "`to`"),
        ({"to": "a@example.org, Bob <b@example.org>"}, "as a list"),
        ({"to": [f"r{n}@example.org" for n in range(101)]}, "100 recipients"),
        ({"to": 5}, "`to` must be text"),
        ({"from": ""}, "`from`"),
        ({"cc": "Eve\r\nBcc: x@example.org <a@example.org>"}, "`cc`"),
        ({"subject": "Hi\r\nBcc: x@example.org"}, "`subject`"),
        ({"subject": "Hi\n"}, "`subject`"),
        ({"subject": "a\0b"}, "`subject`"),
        ({"text": None}, "`text` or `html`"),
        ({"headers": {"X-A": "1\nX-B: 2"}}, "headers.X-A"),
        ({"headers": {"X-A\r\nX-B": "2"}}, "`headers`"),
        ({"headers": {"From": "boss@bank.example"}}, "`from`"),
        ({"headers": {"Content-Type": "text/x"}}, "Content-Type"),
        ({"tags": [{"name": "a\0", "value": "b"}]}, "tags.name"),
        ({"tags": {"kind": "receipt"}}, "The fields are `name`, `value`"),
        ({"attachments": [{"filename": "a.pdf"}]}, "attachments[0].content"),
        ({"attachments": [{"path": "https://files.example/a.pdf"}]}, "attachments[0].path"),
        ({"attachments": [{"content": "YQ==", "content_type": "a/b\r\nX: y"}]}, "content_type"),
        ({"attachments": [{"content": "Hello World"}]}, "base64"),
        ({"headers": {"X-SMTPAPI": '{"to": ["eve@example.org"]}'}}, "X-SMTPAPI"),
        ({"template": {"id": "welcome"}}, "`template`"),
        ({"scheduled_at": "2999-01-01T00:00:00Z"}, "30 days"),
        ({"scheduled_at": "in 1 hour"}, "`scheduled_at` must be a time with its zone"),
        ({"expires_at": "2020-01-01T00:00:00Z"}, "`expires_at`"),
    ],
)
def test_a_bad_field_is_named(sender, change, named):
    assert named in refused(sender.post(sender.email() | change), 400, "invalid_request")


@pytest.mark.parametrize("body", [b'{"to": ', b"", b"[]", b"\xff\xfe{}", b"null"])
def test_a_body_that_is_not_an_email_in_json_is_refused(sender, body):
    refused(sender.api.post("/emails", content=body, headers={"Idempotency-Key": "k"}), 400, "invalid_request")


def test_a_send_needs_a_key(sender):
    refused(sender.api.post("/emails", json=sender.email()), 400, "idempotency_key_required")


@pytest.mark.parametrize("keys", [["None"], [""], ['""'], ["k" * 257], ["é".encode()], ["a\tb"], ["a", "b"]])
def test_a_bad_key_is_refused(sender, keys):
    response = sender.api.post("/emails", json=sender.email(), headers=[("Idempotency-Key", key) for key in keys])
    refused(response, 400, "invalid_idempotency_key")


@pytest.mark.parametrize("authorization", ["", "Bearer", "Bearer sendy_wrong", "Basic YTpi"])
def test_a_missing_or_wrong_api_key_is_refused_before_all_else(sender, authorization):
    refused(sender.api.post("/emails", json={}, headers={"Authorization": authorization}), 401, "unauthenticated")


@pytest.mark.parametrize("chunked", [False, True])
def test_an_oversize_request_is_refused(sender, chunked):
    body = json.dumps(sender.email(text="x" * 40 * MB)).encode()
    response = sender.api.post("/emails", content=iter([body]) if chunked else body, headers={"Idempotency-Key": "k"})
    refused(response, 413, "message_too_large")


@pytest.mark.parametrize("size", [0, 101])
def test_a_batch_has_one_to_a_hundred_emails(sender, size):
    refused(sender.post([sender.email()] * size, path="/emails/batch"), 400, "invalid_request")


@pytest.mark.parametrize(
    "path",
    ["/jobs?status=sent", "/jobs?limit=-1", "/jobs?cursor=x", "/jobs?tag=x", "/jobs?typo=1", "/suppressions/%E9"],
)
def test_a_bad_query_is_refused(sender, path):
    refused(sender.api.get(path), 400, "invalid_request")


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("created_after=yesterday", "`created_after` must be a time with its zone, such as 2030-01-31T09:00:00Z or "),
        ("created_before=2030-01-31T25:00:00Z", "`created_before` must be a time with its zone"),
        ("limit=" + "x" * 5000, "`limit` must be a whole number"),
        ("typo=1", "`typo` is not a query parameter"),
        ("%22%5C=1", "The request could not be read. Check"),
    ],
    ids=lambda value: value[:20],
)
def test_a_query_that_envoy_cannot_read_is_refused_in_plain_words(sender, query, message):
    assert refused(sender.api.get(f"/jobs?{query}"), 400, "invalid_request").startswith(message)


def test_other_routes_refuse_a_body_in_plain_words_too(stack, sender):
    response = stack.admin.post(f"/accounts/{sender.id}/credits", json={"amount": "many", "reference": "a"})
    assert refused(response, 400, "invalid_request") == "`amount` must be a whole number, not 'many'."
    response = sender.api.post("/suppressions", json={"address": ["a@example.org"]})
    assert refused(response, 400, "invalid_request") == "`address` must be text in double quotes, not a list."


@pytest.mark.parametrize("path", ["/nothing", "/jobs?typo=1", "/jobs?status=sent"])
def test_every_error_has_the_member_that_resends_php_sdk_looks_for(sender, path):
    body = sender.api.get(path).json()
    assert body["error"] == {"message": body["message"], "type": body["name"], "code": body["statusCode"]}


@pytest.mark.parametrize("path", ["/nothing", "/jobs/not-an-id", "/jobs/%00"])
def test_what_does_not_exist_is_not_found(sender, path):
    refused(sender.api.get(path), 404, "not_found")


def test_an_empty_update_is_refused(stack, sender):
    refused(stack.admin.patch(f"/accounts/{sender.id}", json={"pause": True}), 400, "invalid_request")


@pytest.mark.parametrize(
    ("headers", "expected"),
    [
        (["Sendy-Idempotency-Key: a", "sendy-idempotency-key: a"], "554 5.5.4"),
        (["Sendy-Idempotency-Key: "], "554 5.5.4"),
        (["Sendy-Idempotency-Key: None"], "554 5.5.4"),
        (["X-A: a\0b"], "554 5.6.0"),
        (["X-A: a\rFrom: boss@bank.example"], "554 5.6.0"),
        (["From : boss@bank.example"], "554 5.6.0"),
        (["no colon here"], "554 5.6.0"),
        (["Sendy-Tag: no value"], "554 5.6.0"),
        (["X-A: " + "a" * 300_000], "554 5.6.0"),
    ],
)
def test_a_bad_smtp_message_is_refused_after_data(sender, headers, expected):
    assert "{} {}".format(*sender.submit(sender.message(*headers), ["a@example.org"])).startswith(expected)


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("a@other.example", "550 5.7.1"),
        ("a@sub.{0}", "550 5.7.1"),
        ("a@{0}, boss@bank.example", "554 5.6.0"),
        ("a@{0} <boss@bank.example>", "554 5.6.0"),
        ("<a@{0}> <boss@bank.example>", "554 5.6.0"),
        ("", "554 5.6.0"),
    ],
)
def test_from_must_be_one_address_in_a_verified_domain(sender, value, expected):
    message = f"From: {value.format(sender.domain)}\r\n\r\nHi\r\n".encode()
    assert "{} {}".format(*sender.submit(message, ["a@example.org"])).startswith(expected)


def test_too_many_smtp_recipients_refuses_the_whole_message(sender):
    code, text = sender.submit(sender.message(), [f"r{n}@example.org" for n in range(101)])
    assert (code, text[:5]) == (554, "5.5.3")


def test_an_oversize_smtp_message_is_refused_when_declared_and_when_not(sender):
    with sender.smtp() as client:
        assert client.docmd("MAIL", f"FROM:<{sender.sender}> SIZE={41 * MB}")[0] == 552
    code, text = sender.submit(sender.message(body=(b"x" * 1022 + b"\r\n") * 41 * 1024), ["a@example.org"])
    assert (code, text[:5]) == (552, "5.3.4")


def test_mime_nested_too_deep_is_refused(sender):
    nested = "".join(f"Content-Type: multipart/mixed; boundary=b{n}\r\n\r\n--b{n}\r\n" for n in range(40))
    message = f"From: {sender.sender}\r\nSendy-Idempotency-Key: k\r\n{nested}".encode()
    code, text = sender.submit(message, ["a@example.org"])
    assert code == 554 and "deep" in text
