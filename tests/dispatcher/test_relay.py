"""The dispatcher in this process, with real connections to a relay on loopback."""

import asyncio
import json
import subprocess
import threading
import tracemalloc

import pytest
from typer.testing import CliRunner

from sendy_cli.operator import providers
from sendy_dispatcher import dkim
from sendy_dispatcher.providers.settings import ProviderSettings, make_provider
from tests.support.amazon import Amazon
from tests.support.dispatching import MESSAGE, Rig, until
from tests.support.dns_server import DnsServer
from tests.support.provider import Provider, Step
from tests.support.stack import SENDY, clean_environment


@pytest.fixture
def relay():
    with Provider() as server:
        yield server


def send(urls, queue, *, timeout_seconds=20):
    """Returns the rig and the jobs that `queue` made, once each has had an attempt."""

    async def scenario():
        settings = ProviderSettings(
            providers=urls, provider_timeout_seconds=timeout_seconds, bounce_domain="bounces.example.com"
        )
        rig = Rig(urls, lambda url: make_provider(url, settings))
        jobs = queue(rig.intake)
        await until(lambda: all(job.reports for job in jobs), 60)
        for provider in rig.relays:
            await provider.close()
        return rig, jobs

    return asyncio.run(scenario())


def test_hangs_at_rcpt_leave_the_provider_up(relay):
    release = threading.Event()
    relay.default_step = lambda: Step(hold_rcpt=release)
    rig, jobs = send(relay.url, lambda intake: intake.queue("a", 20), timeout_seconds=0.5)
    release.set()

    assert {job.status for job in jobs} == {"queued"} and "did not answer" in jobs[0].reports[0].reply
    assert rig.outlets[0].state == "up"


@pytest.mark.parametrize(("option", "domain"), [("", "bounces.example.com"), ("?return_path=sender", "example.com")])
def test_the_return_address_and_the_greeting(relay, option, domain):
    send(relay.url + option, lambda intake: intake.queue("a", to="ada@example.org"))

    assert relay.stored["ada@example.org"][0].sender.endswith(f"@{domain}")
    assert relay.greeted_as == {"bounces.example.com"}


def test_an_address_that_one_relay_cannot_carry_goes_by_the_next(relay):
    with Provider() as ascii_only:
        ascii_only.extensions = []
        _, [job] = send(f"{ascii_only.url},{relay.url}", lambda intake: intake.queue("a", to="zoë@example.org"))

    assert (job.status, job.attempts, len(relay.stored["zoë@example.org"])) == ("accepted", 1, 1)


def test_signed_8_bit_text_goes_only_by_a_relay_that_takes_it_as_it_is(relay):
    body = "--b\r\n\r\nZürich\r\n--b\r\n\r\nSignature\r\n--b--\r\n".encode()
    content = b"From: a@example.com\r\nContent-Type: multipart/signed; boundary=b\r\n\r\n" + body

    def queue(intake):
        return intake.queue("a", to="ada@example.org", content=content)

    with Provider() as seven_bit:
        seven_bit.extensions = []
        jobs = [send(urls, queue)[1][0] for urls in (f"{seven_bit.url},{relay.url}", seven_bit.url)]

    assert [job.status for job in jobs] == ["accepted", "failed"] and "signature" in str(jobs[1].reports)
    assert relay.stored["ada@example.org"][0].content.endswith(body)


def test_8_bit_mail_with_too_many_parts_to_encode_goes_by_a_relay_that_takes_it_as_it_is(relay):
    body = "--b\r\n\r\nZürich\r\n".encode() * 1001 + b"--b--\r\n"
    content = b"From: a@example.com\r\nContent-Type: multipart/mixed; boundary=b\r\n\r\n" + body
    with Provider() as seven_bit:
        seven_bit.extensions = []
        _, [job] = send(
            f"{seven_bit.url},{relay.url}", lambda intake: intake.queue("a", to="a@example.org", content=content)
        )
    assert job.status == "accepted" and relay.stored["a@example.org"][0].content.endswith(body)


@pytest.mark.parametrize("says", ["SIZE", "552 5.3.4 Message too big"])
def test_a_message_that_is_too_large_for_one_relay_goes_by_the_next_and_fails_if_there_is_none(relay, says):
    def queue(intake):
        return intake.queue("a", to="ada@example.org", content=MESSAGE + b"line\r\n" * 2000)

    with Provider() as small:
        small.max_bytes = 10_000 if says == "SIZE" else None
        small.default_step = lambda: Step() if says == "SIZE" else Step(data=says)
        jobs = [send(urls, queue)[1][0] for urls in (f"{small.url},{relay.url}", small.url)]

    assert [(job.status, job.attempts) for job in jobs] == [("accepted", 1), ("failed", 1)]
    assert len(relay.stored["ada@example.org"]) == 1 and not small.stored


def test_a_message_over_postmarks_limit_goes_by_the_next_provider_though_postmark_offers_no_size(relay):
    content = MESSAGE + (b"x" * 70 + b"\r\n") * 150_000
    with Provider() as postmark:
        urls = f"{postmark.url}?kind=postmark,{relay.url}"
        _, [job] = send(urls, lambda intake: intake.queue("a", to="ada@example.org", content=content))

    assert (job.status, job.attempts) == ("accepted", 1)
    assert len(relay.stored["ada@example.org"]) == 1 and not postmark.stored


def test_a_relay_has_ten_minutes_to_answer_the_final_dot():
    assert ProviderSettings(providers="smtp://relay").provider_timeout_seconds == 600


@pytest.mark.parametrize(("timeout_seconds", "status"), [(20, "accepted"), (0.3, "queued")])
def test_a_slow_answer_to_the_final_dot_is_awaited_for_as_long_as_is_set(relay, timeout_seconds, status):
    relay.default_step = lambda: Step(hold_seconds=1)
    _, [job] = send(relay.url, lambda intake: intake.queue("a"), timeout_seconds=timeout_seconds)

    assert job.status == status


def test_ses_over_smtp_gets_one_signature_that_leaves_out_what_it_rewrites(relay):
    head = (
        b"DKIM-Signature: v=1; d=other.example\r\nReturn-Path: <a@other.example>\r\nDate: now\r\nMessage-ID: <1@a>\r\n"
    )
    send(relay.url + "?kind=ses", lambda intake: intake.queue("a", to="ada@example.org", content=head + MESSAGE))

    message = relay.stored["ada@example.org"][0].message
    [signature] = message.get_all("DKIM-Signature")
    signed = set("".join(signature.split()).partition(";h=")[2].partition(";")[0].split(":"))
    assert "subject" in signed and not signed & {"date", "message-id"} and "Return-Path" not in message


@pytest.mark.parametrize("line", [b".\r\n", b"a  b  \t c \r\n", "ü\r\n".encode()], ids=["dots", "spaces", "8-bit"])
def test_a_large_message_is_read_and_hashed_once_for_all_its_recipients_and_arrives_whole(relay, monkeypatch, line):
    relay.extensions = ["PIPELINING"]
    content, hashed = MESSAGE + line * (400_000 // len(line)), []
    signable = dkim.Signable
    monkeypatch.setattr(dkim, "Signable", lambda *arguments: hashed.append(1) or signable(*arguments))

    rig, jobs = send(relay.url + "?concurrency=3", lambda i: i.queue("a", 8, content=content, one_email=True))
    assert (rig.intake.bytes_read, len(hashed)) == (len(content), 1)
    for job in jobs[0], jobs[-1]:
        [received] = relay.stored[job.leased.recipient]
        assert received.message.get_payload(decode=True) == content.partition(b"\r\n\r\n")[2]


def test_memory_stays_within_six_times_a_message_whatever_its_recipients():
    content = MESSAGE + "Grüße  aus  Köln\r\n".encode() * 100_000

    async def take_and_forget(reader, writer):
        writer.write(b"220 Hello\r\n")
        while (line := await reader.readline()) not in (b"", b"QUIT\r\n"):
            if line == b"DATA\r\n":
                writer.write(b"354 Go on\r\n")
                tail = b""
                while tail != b"\r\n.\r\n":
                    tail = (tail + await reader.read(65536))[-5:]
            writer.write(b"250 OK\r\n")
        writer.close()

    async def scenario():
        server = await asyncio.start_server(take_and_forget, "127.0.0.1", 0)
        urls = f"smtp://127.0.0.1:{server.sockets[0].getsockname()[1]}?kind=sendgrid&concurrency=12"
        rig = Rig(urls, lambda url: make_provider(url, ProviderSettings(providers=urls)))
        tracemalloc.start()
        try:
            await rig.all_become("accepted", rig.intake.queue("a", 24, content=content, one_email=True), 60)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
            await rig.relay.close()
            server.close()

    assert asyncio.run(scenario()) < 6 * len(content)


@pytest.mark.slow
def test_providers_check_logs_in_to_each_and_sends_nothing():
    with Provider(password="right") as relay, Amazon() as amazon:
        urls = [f"smtp://me:{word}@127.0.0.1:{relay.port}?name={word[0]}" for word in ("right", "wr0ng")]
        aws = {"AWS_ENDPOINT_URL": amazon.url, "AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "test"}
        environment = clean_environment() | aws | {"SENDY_PROVIDERS": ",".join([*urls, "ses://eu-west-1"])}
        done = subprocess.run([*SENDY, "providers", "check", "--json"], env=environment, capture_output=True, text=True)

    right, wrong, ses = json.loads(done.stdout)
    assert (done.returncode, right["ok"], wrong["ok"], ses["ok"]) == (1, True, False, True)
    assert "535" in wrong["detail"] and "sandbox" in ses["detail"] and "wr0ng" not in done.stdout + done.stderr
    assert not relay.stored and not amazon.sends


@pytest.mark.parametrize(
    ("option", "record", "said"),
    [
        ("", None, [(False, "There is no SPF record at bounces.example.com")]),
        ("", "v=spf1 -all", [(False, "allows no server")]),
        ("", "v=spf1 ip4:192.0.2.1 -all", [(True, "has an SPF record")]),
        ("?return_path=sender", None, []),
    ],
)
def test_providers_check_looks_for_the_bounce_domains_spf_record(relay, option, record, said, monkeypatch):
    with DnsServer() as dns:
        dns.records["bounces.example.com"] = record and [record]
        settings = {"PROVIDERS": relay.url + option, "BOUNCE_DOMAIN": "bounces.example.com", "DNS_SERVER": dns.address}
        monkeypatch.setattr("os.environ", {f"SENDY_{name}": value for name, value in settings.items()})
        done = CliRunner().invoke(providers.app, ["check", "--json"])

    for result, (ok, words) in zip(json.loads(done.stdout)[1:], said, strict=True):
        assert result["ok"] == ok and words in result["detail"]
    assert done.exit_code == (not all(ok for ok, _ in said))
