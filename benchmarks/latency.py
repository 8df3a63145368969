"""How long one message takes: at a steady rate, behind a backlog, and beside a large one."""

import base64
import json
import random
import subprocess
import sys
import time
from collections import defaultdict
from statistics import quantiles

import uvloop

from benchmarks import load, rig, usage
from tests.support.account import ok, tomorrow
from tests.support.waiting import eventually

BACKLOG = 100_000
LARGE_ROUNDS = 5
_UPLOAD = "import smtplib, sys; port, key, sender, path = sys.argv[1:]; c = smtplib.SMTP('127.0.0.1', int(port), 'b')"
_UPLOAD += "; c.login('b', key); c.sendmail(sender, 'delivered@simulator.test', open(path, 'rb').read())"


def _spread(seconds):
    cuts = quantiles(seconds, n=100, method="inclusive")
    return f"p50 {cuts[49] * 1000:.0f} ms, p99 {cuts[98] * 1000:.0f} ms, worst {max(seconds) * 1000:.0f} ms"


def steady(sink):
    with rig.sendy(sink) as stack:
        target = rig.warm_target(stack, sink)
        numbers = sink.take_numbers(3000)
        times = uvloop.run(load.steady(load.Http, target, numbers, per_second=100))
        sink.wait_for(numbers)
        print("At 100 a second, to the 202:", _spread([answered - due for due, answered in times]))
        print(
            "  to the provider:", _spread([sink.arrivals[n] - due for n, (due, _) in zip(numbers, times, strict=True)])
        )

        time.sleep(15)
        shares = usage.cpu_shares(stack, 30)
        print(f"Idle: {sum(shares.values()):.1%} of one core", {name: f"{share:.1%}" for name, share in shares.items()})


def beside_large(sink):
    data = random.Random(1).randbytes(25 * 1024 * 1024)
    with rig.sendy(sink) as stack:
        target, account = rig.warm_target(stack, sink), stack.new_account()
        request, message = stack.data / "large.json", stack.data / "large.eml"
        attachment = {"content": base64.b64encode(data).decode()}
        request.write_text(json.dumps(account.email(to="delivered@simulator.test", attachments=[attachment])))
        body = base64.encodebytes(data).replace(b"\n", b"\r\n")
        curl = ["curl", "-fsSo/dev/null", f"-HAuthorization: Bearer {account.key}", "--data-binary", f"@{request}"]
        worst = defaultdict(list)
        for key in map("large-{}".format, range(LARGE_ROUNDS)):
            message.write_bytes(account.message("Content-Transfer-Encoding: base64", key=key, body=body))
            commands = {
                "HTTP": [*curl, f"-HIdempotency-Key: {key}", f"{stack.env['SENDY_API_URL']}/v1/emails"],
                "SMTP": [sys.executable, "-c", _UPLOAD, str(target.smtp_port), account.key, account.sender, message],
            }
            for way, command in commands.items():
                with subprocess.Popen(command) as upload:
                    times = uvloop.run(load.steady(load.Http, target, sink.take_numbers(100), per_second=20))
                    assert upload.poll() == 0, "The upload failed, or outlasted the measurement"
                worst[way].append(round(max(answered - due for due, answered in times) * 1000))
    for way, milliseconds in worst.items():
        print(f"The slowest small send beside each 25 MB by {way}, in ms: {milliseconds}")


def behind_backlog(sink):
    with rig.sendy(sink) as stack:
        quiet, busy = rig.warm_target(stack, sink), stack.new_account(BACKLOG)
        numbers = sink.take_numbers(BACKLOG)
        later = tomorrow()
        for at in range(0, BACKLOG, 2000):
            groups = (numbers[start : start + 100] for start in range(at, at + 2000, 100))
            batch = [busy.email(to=[f"r{n}@example.org" for n in group], scheduled_at=later) for group in groups]
            ok(busy.post(batch, path="/emails/batch"), 202)
        stack.sql("intake", "UPDATE jobs SET next_attempt_at = now() WHERE status = 'queued'")

        lone = sink.take_numbers(30)
        times = uvloop.run(load.steady(load.Http, quiet, lone, per_second=5))
        sink.wait_for(lone)
        due = ok(stack.admin.get("/queue"))["due"]
        print(
            f"Behind {due:,} due jobs, to the provider:",
            _spread([sink.arrivals[n] - t for n, (t, _) in zip(lone, times, strict=True)]),
        )

        started = time.monotonic()
        ok(stack.admin.post(f"/domains/{busy.domain}/transfer", json={"account_id": stack.new_account().id}))
        answered = time.monotonic() - started
        eventually(lambda: busy.credits()["reserved"] == 0, seconds=600, every=0.5)
        last_send = max(sink.arrivals[numbers.start : numbers.stop]) - started
        print(f"Transferring their domain: answered in {answered:.2f} s, the last send came after {last_send:.2f} s,")
        print(f"  and all were failed and refunded after {time.monotonic() - started:.0f} s")
