"""Who can reach what."""

import grpc
import pytest

from sendy.common.v1.options_pb2 import AUDIENCE_ACCOUNT, AUDIENCE_INTERNAL, AUDIENCE_OPERATOR
from sendy.intake.v1.emails_pb2 import SendEmailRequest
from sendy.intake.v1.emails_pb2_grpc import EmailServiceStub
from sendy_common.rpc import api
from tests.support.account import ok, refused
from tests.support.rpc import bearer, channel, reason_of
from tests.support.waiting import eventually


def methods(*audiences):
    found = [(api.owner(s), f"/{s.full_name}/{m.name}") for s in api.services(*audiences) for m in s.methods]
    assert len(found) > 10
    return found


def failure(port, path, key):
    with channel(port) as connection, pytest.raises(grpc.RpcError) as caught:
        connection.unary_unary(path)(b"", metadata=bearer(key) if key else None, timeout=20)
    return caught.value.code()


def test_internal_and_operator_methods_cannot_be_reached_through_the_public_port(stack):
    for key, audience in (("service_token", AUDIENCE_INTERNAL), ("admin_key", AUDIENCE_OPERATOR)):
        client = stack.client(stack.recall(key), stack.env["SENDY_API_URL"])
        for _, path in methods(audience):
            assert failure(stack.port("api"), path, stack.recall(key)) == grpc.StatusCode.UNIMPLEMENTED, path
            refused(client.post(path, json={}), 404, "not_found")
        refused(client.get("/v1/admin/accounts"), 404, "not_found")


def test_a_path_that_climbs_out_of_a_public_service_reaches_nothing(stack):
    path = "/sendy.intake.v1.EmailService/../sendy.intake.v1.QueueService/Lease"
    assert failure(stack.port("api"), path, stack.recall("service_token")) == grpc.StatusCode.UNIMPLEMENTED


def test_internal_methods_cannot_be_reached_through_the_operators_port(stack):
    for _, path in methods(AUDIENCE_INTERNAL):
        assert failure(stack.port("admin"), path, stack.recall("service_token")) == grpc.StatusCode.UNIMPLEMENTED


@pytest.mark.slow
def test_every_method_refuses_all_credentials_but_its_own(stack, account):
    credentials = {
        AUDIENCE_INTERNAL: stack.recall("service_token"),
        AUDIENCE_OPERATOR: stack.recall("admin_key"),
        AUDIENCE_ACCOUNT: account.key,
    }
    for audience, right in credentials.items():
        for owner, path in methods(audience):
            for wrong in {None, *credentials.values()} - {right}:
                assert failure(stack.port(owner), path, wrong) == grpc.StatusCode.UNAUTHENTICATED, path


def test_grpc_shares_the_port_the_key_space_and_the_error_names_of_http(stack, account):
    body = account.email()
    request = SendEmailRequest(**body | {"to": [body["to"]]})
    metadata = [*bearer(account.key), ("idempotency-key", "k")]

    with channel(stack.port("api")) as connection:
        emails = EmailServiceStub(connection)
        email = emails.SendEmail(request, metadata=metadata)
        request.text = "Other"
        with pytest.raises(grpc.RpcError) as caught:
            emails.SendEmail(request, metadata=metadata)
    assert reason_of(caught.value) == "idempotency_conflict"
    assert ok(account.post(body, "k"), 202)["id"] == email.id
    account.wait(email.jobs[0].id)


def test_a_send_key_may_only_send_cancel_and_look_up_by_id(stack, account):
    client = stack.client(ok(account.api.post("/api-keys", json={"name": "App", "scope": "send"}))["secret"])

    email = ok(client.post("/emails", json=account.email(), headers={"Idempotency-Key": "k"}), 202)
    ok(client.get(f"/emails/{email['id']}"))
    ok(client.get(f"/jobs/{email['jobs'][0]['id']}"))
    ok(client.post(f"/emails/{email['id']}/cancel"))
    for path in ("/jobs", "/credits", "/usage", "/suppressions", "/domains", "/api-keys"):
        refused(client.get(path), 403, "permission_denied")


def test_a_key_is_shown_once_and_stored_hashed(stack, account):
    assert "`scope`" in refused(account.api.post("/api-keys", json={"name": "App"}), 400, "invalid_request")
    secret = ok(account.api.post("/api-keys", json={"name": "App", "scope": "full"}))["secret"]

    assert all("secret" not in key for key in ok(account.api.get("/api-keys"))["data"])
    assert secret[6:] not in str(
        stack.sql("intake", "SELECT k::text FROM api_keys k WHERE account_id = $1", account.id)
    )


def test_a_revoked_key_stops_working_on_open_smtp_connections_too(stack, account):
    [key] = ok(stack.admin.get(f"/accounts/{account.id}/api-keys"))["data"]
    with account.smtp() as client:
        ok(stack.admin.delete(f"/accounts/{account.id}/api-keys/{key['id']}"))

        def final_reply():
            client.mail(account.sender)
            client.rcpt("reject@simulator.test")
            return client.data(account.message(key="k"))[0]

        eventually(lambda: final_reply() == 535, seconds=5)
    eventually(lambda: refused(account.api.get("/credits"), 401, "unauthenticated"), seconds=5)


def test_another_accounts_ids_are_not_found(stack, account):
    email, other = account.send(), stack.new_account()
    job_id = email["jobs"][0]["id"]
    domain_id, key_id = (ok(account.api.get(path))["data"][0]["id"] for path in ("/domains", "/api-keys"))

    for method, path in (
        ("GET", f"/emails/{email['id']}"),
        ("POST", f"/emails/{email['id']}/cancel"),
        ("GET", f"/jobs/{job_id}"),
        ("GET", f"/jobs/{job_id}/events"),
        ("POST", f"/domains/{domain_id}/verify"),
        ("DELETE", f"/domains/{domain_id}"),
        ("DELETE", f"/api-keys/{key_id}"),
    ):
        refused(other.api.request(method, path), 404, "not_found")
    assert other.jobs() == other.jobs(account_id=account.id) == []


def test_closing_an_account_stops_its_keys_frees_its_domain_and_cancels_its_jobs(stack, account):
    job_id = account.send_job(to="tempfail@simulator.test")
    account.wait(job_id, "queued", attempts=3)

    ok(stack.admin.delete(f"/accounts/{account.id}"))
    assert ok(stack.admin.get(f"/jobs/{job_id}"))["status"] == "failed"
    refused(stack.admin.get(f"/accounts/{account.id}"), 404, "not_found")
    eventually(lambda: refused(account.api.get("/jobs"), 401, "unauthenticated"))
    ok(stack.admin.post(f"/accounts/{stack.new_account().id}/domains", json={"name": account.domain}))
