"""Mail goes out through fakes of SendGrid, Mailgun and Postmark, and their posts come back through Envoy."""

from contextlib import ExitStack

import httpx
import pytest

from tests.support.account import ok, refused, unique_address
from tests.support.stack import Stack
from tests.support.webhook_providers import FAKES

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def fakes():
    with ExitStack() as running:
        yield {fake.kind: running.enter_context(fake()) for fake in FAKES}


@pytest.fixture(scope="module")
def stack(tmp_path_factory, fakes):
    providers = ",".join(fake.sendy_url for fake in fakes.values())
    with Stack(tmp_path_factory.mktemp("kinds"), providers=providers) as running:
        yield running


@pytest.fixture(params=[fake.kind for fake in FAKES])
def fake(request, fakes, account):
    account.update(providers=[f"our-{request.param}"])
    return fakes[request.param]


def post(stack, fake, signed):
    url = f"{stack.env['SENDY_API_URL']}/v1/feedback/{fake.kind}"
    return httpx.post(url, content=signed.body, headers=signed.headers, trust_env=False, verify=False, timeout=60)


def sent(account, fake, **fields):
    to = unique_address()
    job_id = account.send_job(to=to, **fields)
    account.wait(job_id)
    return job_id, fake.wait_for(to)


def test_every_event_leaves_the_job_and_the_list_right(stack, account, fake):
    expected = {
        "delivery": ("delivered", None),
        "delay": ("delayed", None),
        "soft bounce": ("soft_bounced", None),
        "hard bounce": ("bounced", "hard_bounce"),
        "complaint": ("complained", "complaint"),
        "drop by its list": ("bounced", None),
        "other drop": ("soft_bounced", None),
    }
    found = {}
    for what in expected:
        job_id, received = sent(account, fake)
        ok(post(stack, fake, fake.tell(what, received)))
        last = account.timeline(job_id)[-1]
        assert last["provider"] == f"our-{fake.kind}" and last["detail"]
        found[what] = (account.job(job_id)["delivery_status"], account.suppressed().get(received.recipient))
    assert found == expected
    account.wait_for_credits(100 - len(expected))


def test_who_unsubscribes_at_one_provider_gets_none_of_that_stream_by_another(stack, account, fake, fakes):
    ok(account.api.post("/streams", json={"name": "news", "kind": "bulk"}))
    job_id, received = sent(account, fake, stream="news")
    ok(post(stack, fake, fake.tell("unsubscribe", received)))
    assert account.timeline(job_id)[-1]["type"] == "job.unsubscribed"

    account.update(providers=[f"our-{kind}" for kind in fakes if kind != fake.kind])
    account.wait(account.send_job(to=received.recipient, stream="news"), "failed", error="recipient_suppressed")
    account.wait(account.send_job(to=received.recipient))


@pytest.mark.parametrize("fake", ["sendgrid", "mailgun"], indirect=True)
def test_a_late_bounce_with_no_mark_finds_its_job_unless_two_would_fit(stack, account, fake):
    _, received = sent(account, fake)
    copied, twice = {"Message-ID": f"<same@{account.domain}>"}, unique_address()
    for _ in range(2):
        account.wait(account.send_job(to=twice, headers=copied))

    ok(post(stack, fake, fake.late_bounce(twice, copied["Message-ID"])))
    ok(post(stack, fake, fake.late_bounce("not an address", received.message["Message-ID"].strip())))
    assert account.suppressed() == {}
    ok(post(stack, fake, fake.late_bounce(received.recipient.upper(), received.message["Message-ID"].strip())))
    assert account.suppressed() == {received.recipient: "hard_bounce"}


def test_late_and_repeated_events_change_nothing(stack, account, fake):
    job_id, received = sent(account, fake)
    ok(post(stack, fake, fake.tell("hard bounce", received)))
    ok(account.api.delete(f"/suppressions/{received.recipient}"))
    timeline = account.timeline(job_id)

    for what in ("delivery", "delay", "hard bounce"):
        ok(post(stack, fake, fake.tell(what, received)))
    assert (account.timeline(job_id), account.suppressed()) == (timeline, {})


def test_a_forged_post_is_refused_and_an_unmarked_one_is_counted(stack, account, fake):
    job_id, received = sent(account, fake)
    before = stack.count("dispatcher", "sendy_feedback_total", source=fake.kind, result="ignored")

    refused(post(stack, fake, type(fake)().tell("hard bounce", received)), 401, "unauthenticated")
    ok(post(stack, fake, fake.signed(fake.event("hard bounce", received.recipient, {}))))
    assert (account.job(job_id)["delivery_status"], account.suppressed()) == ("unknown", {})
    assert stack.count("dispatcher", "sendy_feedback_total", source=fake.kind, result="ignored") == before + 2


def test_a_senders_control_headers_give_way_to_ours(account, fake):
    name, theirs, ours = {
        "sendgrid": ("X-SMTPAPI", '{"ip_pool": "best"}', '"clicktrack": {"settings": {"enable": 0}}'),
        "mailgun": ("X-Mailgun-Track", "yes", "no"),
        "postmark": ("X-PM-TrackOpens", "true", "false"),
    }[fake.kind]
    _, received = sent(account, fake, headers={name: theirs})

    [value] = received.message.get_all(name)
    assert ours in value and theirs not in value


@pytest.mark.parametrize("fake", ["mailgun"], indirect=True)  # the one whose signatures must not be used twice
def test_an_event_that_cannot_be_stored_gets_a_5xx_and_can_be_sent_again(stack, account, fake):
    job_id, received = sent(account, fake)
    bounce = fake.tell("hard bounce", received)

    with stack.frozen("suppression"):
        refused(post(stack, fake, bounce), 503, "unavailable")
    assert account.job(job_id)["delivery_status"] == "unknown"
    ok(post(stack, fake, bounce))
    assert account.suppressed() == {received.recipient: "hard_bounce"}
