import subprocess

import pytest
from standardwebhooks import Webhook, WebhookVerificationError

from sendy_common.fields import new_id
from sendy_deploy.local.home import free_port
from tests.support.account import ok, refused
from tests.support.command import Command
from tests.support.stack import SENDY, as_variables, clean_environment
from tests.support.topic import publish
from tests.support.waiting import eventually
from tests.support.webhook_receiver import Receiver

LIFE = ("job.queued", "job.processing", "job.accepted")


@pytest.fixture
def receiver():
    with Receiver() as server:
        yield server


@pytest.fixture
def subscribe(stack):
    """Deletes the webhooks afterwards, so that no retry reaches a port that has gone to another test."""
    made = []

    def add(account, url, *events):
        made.append((account, ok(account.api.post("/webhooks", json={"url": url, "events": events}))))
        return made[-1][1]

    yield add
    for account, hook in made:
        account.api.delete(f"/webhooks/{hook['id']}")


def deliveries(account, hook, **params):
    return ok(account.api.get(f"/webhooks/{hook['id']}/deliveries", params={"limit": 1000, **params}))["data"]


def wait_for_deliveries(account, hook, status, count=1, seconds=30):
    def reached():
        found = deliveries(account, hook, status=status)
        assert len(found) == count, deliveries(account, hook)
        return found

    return eventually(reached, seconds)


def wait_until_off(account, hook):
    return eventually(lambda: ok(account.api.get(f"/webhooks/{hook['id']}"))["disabled_reason"])


def test_the_standard_library_verifies_what_arrives(account, receiver, subscribe):
    hook = subscribe(account, receiver.url + "?from=sendy")
    email = account.send(key="welcome/1", tags=[{"name": "kind", "value": "grüße"}])
    [job] = email["jobs"]
    log = wait_for_deliveries(account, hook, "succeeded", 3)

    payloads = [Webhook(hook["secret"]).verify(post.body, post.headers) for post in receiver.posts]
    payloads.sort(key=lambda payload: payload["data"]["sequence"])
    assert tuple(payload["type"] for payload in payloads) == LIFE
    queued = payloads[0]
    assert queued["data"] == {
        "id": queued["data"]["id"],
        "type": "job.queued",
        "job_id": job["id"],
        "email_id": email["id"],
        "account_id": account.id,
        "sequence": 1,
        "recipient": job["recipient"],
        "status": "queued",
        "delivery_status": "unknown",
        "idempotency_key": "welcome/1",
        "message_id": email["message_id"],
        "tags": [{"name": "kind", "value": "grüße"}],
        "time": queued["timestamp"],
        "attempts": 0,
        "job_created_at": job["created_at"],
        "from": account.sender,
        "stream": "default",
        "template": "",
        "template_version": 0,
        "provider": "",
        "detail": "",
        "api_key_id": job["api_key_id"],
    }
    assert {post.path for post in receiver.posts} == {"/hooks?from=sendy"}
    assert {post.headers["webhook-id"] for post in receiver.posts} == {entry["event_id"] for entry in log}
    assert {(entry["attempts"], entry["response_status"], entry["error"]) for entry in log} == {(1, 204, "")}
    assert 'sendy_webhook_attempts_total{status="succeeded"}' in account.stack.metrics("webhooks")

    first = ok(account.api.get(f"/webhooks/{hook['id']}/deliveries?limit=2"))
    assert first["data"] + deliveries(account, hook, cursor=first["next_cursor"]) == log


@pytest.mark.slow
def test_an_endpoint_that_recovers_gets_every_event_across_a_kill_and_none_of_anothers(
    stack, account, receiver, subscribe
):
    other = stack.new_account()
    hook = subscribe(account, receiver.url)
    receiver.status = 500
    jobs = [account.send_job() for _ in range(3)]
    other.wait(other.send_job())
    eventually(lambda: [entry["response_status"] for entry in deliveries(account, hook)] == [500] * 9)

    receiver.answering.clear()
    before = len(receiver.posts)
    eventually(lambda: len(receiver.posts) > before)  # so the kill falls in the middle of a post
    with stack.down("webhooks"):
        jobs.append(account.wait(account.send_job())["id"])
        other.wait(other.send_job())
        receiver.status = 200
        receiver.answering.set()

    eventually(lambda: receiver.taken() == {(job, kind) for job in jobs for kind in LIFE}, seconds=90)
    wait_for_deliveries(account, hook, "succeeded", 12)
    verify = Webhook(hook["secret"]).verify
    assert {verify(post.body, post.headers)["data"]["account_id"] for post in receiver.posts} == {account.id}


def test_repeats_and_events_from_before_the_endpoint_make_no_delivery(stack, account, receiver, subscribe):
    early = stack.kafka_events(account.send_job(), 3)
    hook = subscribe(account, receiver.url, "job.queued")
    job_id = account.send_job()
    [queued, *_] = stack.kafka_events(job_id, 1)
    # The same key keeps the marker behind the others in one partition.
    early[0].job_id = job_id
    marker = type(queued)()
    marker.CopyFrom(queued)
    marker.id = new_id()
    publish(stack, [early[0], queued, queued, marker])

    eventually(lambda: marker.id in {post.data["id"] for post in receiver.posts})
    wait_for_deliveries(account, hook, "succeeded", 2)
    assert sorted(entry["event_id"] for entry in deliveries(account, hook)) == sorted([queued.id, marker.id])
    assert len(receiver.posts) == 2


def test_a_hanging_endpoint_holds_up_only_itself(account, receiver, subscribe):
    with Receiver() as hanging:
        hanging.answering.clear()
        stuck = subscribe(account, hanging.url)
        hook = subscribe(account, receiver.url)
        account.send(to=[f"to-{number}@example.org" for number in range(15)])
        wait_for_deliveries(account, hook, "succeeded", 45)
        eventually(lambda: len(hanging.posts) >= 32)
        assert sum(entry["attempts"] for entry in deliveries(account, stuck)) == 32
        hanging.answering.set()
        wait_for_deliveries(account, stuck, "succeeded", 45)


def test_410_turns_an_endpoint_off_until_its_owner_turns_it_on(account, receiver, subscribe):
    hook = subscribe(account, receiver.url, "job.accepted")
    path = f"/webhooks/{hook['id']}"
    receiver.status = 410
    first = account.send_job()
    assert "410" in wait_until_off(account, hook)
    [held] = eventually(lambda: [entry for entry in deliveries(account, hook) if entry["response_status"] == 410])
    refused(account.api.post(f"{path}/deliveries/{held['id']}/replay"), 400, "invalid_request")
    account.wait(account.send_job())

    receiver.status = 200
    assert ok(account.api.patch(path, json={"enabled": True}))["disabled_reason"] == ""
    last = account.send_job()
    eventually(lambda: receiver.taken() == {(first, "job.accepted"), (last, "job.accepted")})
    assert len(deliveries(account, hook)) == 2


def test_long_failure_ends_a_delivery_and_turns_the_endpoint_off(stack, account, receiver, subscribe):
    hook = subscribe(account, receiver.url, "job.queued")
    receiver.status, receiver.reply_headers = 429, {"Retry-After": "3600"}
    account.send_job()
    eventually(lambda: [entry["response_status"] for entry in deliveries(account, hook)] == [429])
    stack.sql(
        "webhooks",
        """
        WITH aged AS (UPDATE endpoints SET failing_since = failing_since - interval '75 hours' WHERE id = $1)
        UPDATE deliveries SET attempts = 9, next_attempt_at = now()
        WHERE webhook_id = $1 AND next_attempt_at > now() + interval '50 minutes'
        """,
        hook["id"],
    )
    [failed] = wait_for_deliveries(account, hook, "failed")
    assert (failed["attempts"], failed["error"]) == (10, "The endpoint answered 429.")
    assert "75 hours" in wait_until_off(account, hook)


def test_all_that_failed_since_a_time_is_replayed_once(stack, account, receiver, subscribe):
    hook = subscribe(account, receiver.url, "job.queued")
    path = f"/webhooks/{hook['id']}/replay"
    receiver.status, receiver.reply_headers = 503, {"Retry-After": "3600"}
    old, ended, waiting = (account.send_job() for _ in range(3))
    eventually(lambda: [entry["response_status"] for entry in deliveries(account, hook)] == [503] * 3)
    for job_id, age in ((old, "20 years"), (ended, "1 hour")):
        stack.sql(
            "webhooks",
            """
            UPDATE deliveries SET status = 'failed', next_attempt_at = NULL, last_attempt_at = now() - $2::interval
            WHERE job_id = $1
            """,
            job_id,
            age,
        )
    receiver.status = 204
    assert "since" in refused(account.api.post(path, json={}), 400, "invalid_request")
    assert ok(account.api.post(path, json={"since": "2020-01-01T00:00:00Z", "dry_run": True}))["count"] == 2
    refused(stack.new_account().api.post(path, json={"since": "2020-01-01T00:00:00Z"}), 404, "not_found")
    assert len(receiver.posts) == 3

    replay = ("webhooks", "replay-failed", hook["id"], "--since=2020-01-01", "--yes")
    assert [Command.of(account).json(*replay)["count"] for _ in range(2)] == [2, 0]
    assert {each["job_id"] for each in wait_for_deliveries(account, hook, "succeeded", 2)} == {ended, waiting}
    assert len(receiver.posts) == 5


def test_a_replay_has_the_same_id_and_after_rotation_both_secrets_sign_it(stack, account, receiver, subscribe):
    hook = subscribe(account, receiver.url, "job.queued")
    path = f"/webhooks/{hook['id']}"
    account.send_job()
    [delivery] = wait_for_deliveries(account, hook, "succeeded")

    def replay():
        ok(account.api.post(f"{path}/deliveries/{delivery['id']}/replay"))
        wait_for_deliveries(account, hook, "succeeded")
        assert receiver.posts[-1].headers["webhook-id"] == delivery["event_id"]
        return receiver.posts[-1].body, receiver.posts[-1].headers

    old, new = hook["secret"], ok(account.api.post(f"{path}/rotate-secret"))["secret"]
    post = replay()
    assert Webhook(old).verify(*post) == Webhook(new).verify(*post)

    stack.sql("webhooks", "UPDATE retired_secrets SET signs_until = now() WHERE endpoint_id = $1", hook["id"])
    [row] = stack.sql("webhooks", "SELECT * FROM endpoints WHERE id = $1", hook["id"])
    post = replay()
    Webhook(new).verify(*post)
    with pytest.raises(WebhookVerificationError):
        Webhook(old).verify(*post)
    for secret in (old, new):
        assert secret.removeprefix("whsec_") not in str(row) + stack.log("webhooks") + account.api.get(path).text


def test_each_rotated_secret_signs_for_its_24_hours_or_the_rotation_says_that_it_will_not(account, receiver, subscribe):
    hook = subscribe(account, receiver.url, "job.queued")
    rotations = [ok(account.api.post(f"/webhooks/{hook['id']}/rotate-secret")) for _ in range(6)]
    assert [len(each["warnings"]) for each in rotations] == [0, 0, 0, 0, 0, 1]

    job_id = account.send_job()
    [post] = eventually(lambda: receiver.posts)
    for each in rotations:
        assert Webhook(each["secret"]).verify(post.body, post.headers)["data"]["job_id"] == job_id
    with pytest.raises(WebhookVerificationError):
        Webhook(hook["secret"]).verify(post.body, post.headers)


def test_another_account_can_neither_see_nor_touch_a_webhook(stack, account, receiver, subscribe):
    other = stack.new_account(credits=0)
    hook, own = subscribe(account, receiver.url, "job.queued"), subscribe(other, receiver.url)
    account.send_job()
    [delivery] = wait_for_deliveries(account, hook, "succeeded")
    path, replay = f"/webhooks/{hook['id']}", f"deliveries/{delivery['id']}/replay"
    assert [each["id"] for each in ok(other.api.get("/webhooks"))["data"]] == [own["id"]]
    for response in (
        other.api.get(path),
        other.api.patch(path, json={"enabled": False}),
        other.api.post(f"{path}/rotate-secret"),
        other.api.get(f"{path}/deliveries"),
        other.api.post(f"{path}/{replay}"),
        other.api.post(f"/webhooks/{own['id']}/{replay}"),
        other.api.delete(path),
    ):
        refused(response, 404, "not_found")


def test_a_bad_webhook_is_refused_with_its_cause(account, receiver, subscribe):
    def refusal(**body):
        return refused(account.api.post("/webhooks", json=body), 400, "invalid_request")

    assert "`url` is required" in refusal()
    assert "job.bounced" in refusal(url=receiver.url, events=["email.bounced"])
    assert "not a public address" in refusal(url=f"http://[::1]:{receiver.port}/")
    hooks = [subscribe(account, receiver.url) for _ in range(10)]
    assert "Delete one" in refusal(url=receiver.url)
    assert "`enabled`" in refused(account.api.patch(f"/webhooks/{hooks[0]['id']}", json={}), 400, "invalid_request")


def test_pruning_takes_old_finished_deliveries_and_deleted_endpoints(stack, account, receiver, subscribe):
    kept, doomed = subscribe(account, receiver.url), subscribe(account, receiver.url)
    account.send_job()
    wait_for_deliveries(account, doomed, "succeeded", 3)
    recent, finished, retrying = wait_for_deliveries(account, kept, "succeeded", 3)
    backdate = "UPDATE deliveries SET id = ('00000001' || substr(id::text, 9))::uuid"
    stack.sql("webhooks", f"{backdate} WHERE id = $1", finished["id"])
    later = "status = 'pending', next_attempt_at = now() + interval '1 hour'"
    stack.sql("webhooks", f"{backdate}, {later} WHERE id = $1", retrying["id"])

    assert ok(account.api.delete(f"/webhooks/{doomed['id']}")) == {"deleted": True}
    refused(account.api.get(f"/webhooks/{doomed['id']}"), 404, "not_found")
    eventually(lambda: not stack.sql("webhooks", "SELECT id FROM endpoints WHERE id = $1", doomed["id"]))
    left = [recent["event_id"], retrying["event_id"]]
    eventually(lambda: [entry["event_id"] for entry in deliveries(account, kept)] == left)


@pytest.mark.slow
def test_two_replicas_share_the_queue_and_post_each_event_once(stack, account, receiver, subscribe):
    with stack.another("webhooks"):
        hook = subscribe(account, receiver.url)
        receiver.answering.clear()
        account.send(to=[f"to-{number}@example.org" for number in range(20)])
        eventually(lambda: len(receiver.posts) >= 16)  # eight from each
        receiver.answering.set()
        wait_for_deliveries(account, hook, "succeeded", 60)
    assert len(receiver.posts) == len(receiver.taken()) == 60


def test_a_secret_key_that_opens_no_stored_secret_is_refused_at_the_start(stack, account, receiver, subscribe):
    subscribe(account, receiver.url)
    settings = {
        "service_token": stack.recall("service_token"),
        "secret_key": "not the key that the stack uses",
        "webhooks_database_url": stack.database_url("webhooks"),
        "intake_address": f"127.0.0.1:{stack.port('intake')}",
        "kafka": stack.env["SENDY_KAFKA"],
        "grpc_listen": f"127.0.0.1:{free_port()}",
    }
    environment = clean_environment() | as_variables(settings)

    result = subprocess.run([*SENDY, "serve", "webhooks"], env=environment, capture_output=True, text=True, timeout=90)
    assert result.returncode == 78
    assert result.stderr.startswith("Bad setting: SENDY_SECRET_KEY") and "Traceback" not in result.stderr
