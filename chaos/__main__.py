import argparse
import asyncio
import gc
import sys
import tempfile
import time
from functools import partial

import uvloop

from chaos.run import Plan, chaos_run
from chaos.verdict import judge

parser = argparse.ArgumentParser(prog="chaos", formatter_class=argparse.ArgumentDefaultsHelpFormatter)
parser.add_argument("--seed", type=int, default=Plan.seed, help="chooses the mail and the faults")
parser.add_argument("--jobs", type=int, default=Plan.jobs, help="at least this many")
parser.add_argument("--rate", type=int, default=Plan.jobs_per_second, help="jobs a second, if Sendy keeps up")
parser.add_argument("--faults", type=int, default=Plan.outages + Plan.glitches, help="outages and glitches together")
parser.add_argument("--outage-share", type=float, default=0.5, help="the share of the faults that are outages")
parser.add_argument("--abuse-pause", type=float, default=Plan.abuse_pause_seconds, help="seconds between abuses")
parser.add_argument("--long-freezes", type=int, default=Plan.long_freezes, help="besides those, of 33 s each")
parser.add_argument("--silences", type=int, default=Plan.silences, help="besides those, of a part's connections")
parser.add_argument("--cluster", action="store_true", help="run on three hosts, as root, and break whole hosts")
if parser.parse_args().cluster:
    parser.set_defaults(jobs=1, rate=30, faults=30, abuse_pause=10)
options = parser.parse_args()
if (
    min(options.jobs, options.rate) < 1
    or min(options.faults, options.long_freezes, options.silences) < 0
    or not 0 <= options.outage_share <= 1
):
    parser.error("--jobs and --rate must be 1 or more, counts of faults 0 or more, and --outage-share from 0 to 1")
outages = round(options.faults * options.outage_share)
plan = Plan(
    options.seed,
    options.jobs,
    options.rate,
    outages,
    options.faults - outages,
    abuse_pause_seconds=options.abuse_pause,
    long_freezes=options.long_freezes,
    silences=options.silences,
    host_faults=options.faults if options.cluster else 0,
)

# This process shares its cores with Sendy, and keeps nearly all that it makes.
asyncio.set_event_loop_policy(uvloop.EventLoopPolicy())
gc.set_threshold(100_000)

data, started = tempfile.mkdtemp(prefix="sendy-chaos-"), time.monotonic()
print(f"Seed {plan.seed}. The data and logs stay in {data}", flush=True)
with chaos_run(data, plan, report=partial(print, flush=True)) as run:
    judged_at = time.monotonic()
    verdict = judge(run)
    run.seconds["verdict"] = time.monotonic() - judged_at
for name, value in sorted(verdict.figures.items()):
    print(f"{name:52}{value:>9,}")
print(f"{'jobs a second':52}{verdict.figures['jobs'] / run.seconds['load']:>9,.0f}")
for phase, seconds in run.seconds.items():
    print(f"{f'seconds, {phase}':52}{seconds:>9,.0f}")
print(*verdict.problems[:50], f"{len(verdict.problems)} problems, in {time.monotonic() - started:.0f} s", sep="\n")
sys.exit(bool(verdict.problems))
