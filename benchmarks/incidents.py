"""The bulk actions on a large backlog, while another account goes on sending."""

import subprocess
import time

from benchmarks import rig, usage
from benchmarks.neighbours.bystander import Bystander
from tests.support.account import ok
from tests.support.stack import SENDY, clean_environment

BATCHES, EMAILS, RECIPIENTS = 100, 20, 50
JOBS = BATCHES * EMAILS * RECIPIENTS


def bulk_actions(sink):
    with rig.sendy(sink) as stack:
        account, bystander = stack.new_account(JOBS), Bystander(stack, sink)
        environment = clean_environment() | stack.env | {"SENDY_API_KEY": account.key}
        ok(account.api.patch("/streams/default", json={"paused": True}))
        for batch in range(BATCHES):
            to = [[f"to-{batch}-{email}-{n}@example.org" for n in range(RECIPIENTS)] for email in range(EMAILS)]
            ok(account.post([account.email(to=each) for each in to], path="/emails/batch"), 202)
        print(f"{JOBS:,} jobs wait, and intake has {usage.memory_mb(stack.pid('intake')):.0f} MB")
        for action, status in ("cancel", "queued"), ("resend", "failed"), ("resend", "failed"):
            usage.forget_peak(stack.pid("intake"))
            with bystander.watching(action) as notes:
                command, started = [*SENDY, "jobs", action, f"--status={status}", "--yes"], time.monotonic()
                said = subprocess.run(command, env=environment, stdout=subprocess.PIPE, text=True, check=True).stdout
                peak = usage.memory_mb(stack.pid("intake"), peak=True)
                notes.append(f"{said.strip()} {time.monotonic() - started:.0f} s, intake's peak {peak:.0f} MB")
