import argparse
import os
import resource
import sys
import time
from functools import partial

from benchmarks import (
    endurance,
    history,
    incidents,
    latency,
    neighbours,
    real_mail,
    release,
    storage,
    streams,
    templates,
    throughput,
    usage,
    webhooks,
)
from benchmarks.sink import Sink

BENCHMARKS = {
    "throughput": throughput.against_postfix,
    "html": real_mail.against_postfix,
    "release": release.against_release,
    "cost": throughput.steady_cost,
    "webhook": throughput.with_webhook,
    "hanging": webhooks.beside_hanging,
    "slow": throughput.slow_provider,
    "templates": templates.against_plain,
    "latency": latency.steady,
    "large": latency.beside_large,
    "backlog": latency.behind_backlog,
    "streams": streams.priority,
    "history": history.long_history,
    "actions": incidents.bulk_actions,
    "storage": storage.per_message,
    "soak": endurance.soak,
    "overload": endurance.overload,
}

parser = argparse.ArgumentParser(prog="benchmarks")
parser.add_argument("names", nargs="*", default=["throughput", "html", "cost", "webhook", "hanging", "release"])
parser.add_argument("--scale", type=float, default=1, help="multiplies the sizes in `neighbours`, such as 0.05")
options = parser.parse_args()
BENCHMARKS |= {name: partial(part, scale=options.scale) for name, part in neighbours.PARTS.items()}
chosen = [each for name in options.names for each in (neighbours.PARTS if name == "neighbours" else [name])]
if not BENCHMARKS.keys() >= set(chosen):
    sys.exit(f"Choose among: {' '.join(BENCHMARKS)}, or neighbours for all its parts")
_, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, 65536), most_files))
sys.stdout.reconfigure(line_buffering=True)
with Sink() as sink:
    for name in chosen:
        started, stolen = time.monotonic(), usage.stolen_seconds()
        BENCHMARKS[name](sink)
        share = (usage.stolen_seconds() - stolen) / (time.monotonic() - started) / os.cpu_count()
        print(f"({name}: {time.monotonic() - started:.0f} s, and the host withheld {share:.1%} of the CPU)\n")
