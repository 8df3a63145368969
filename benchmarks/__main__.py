import os
import resource
import sys
import time

from benchmarks import endurance, history, latency, storage, throughput, usage
from benchmarks.sink import Sink

BENCHMARKS = {
    "throughput": throughput.against_postfix,
    "slow": throughput.slow_provider,
    "latency": latency.steady,
    "large": latency.beside_large,
    "backlog": latency.behind_backlog,
    "history": history.long_history,
    "storage": storage.per_message,
    "soak": endurance.soak,
    "overload": endurance.overload,
}

chosen = sys.argv[1:] or ["throughput"]
if not BENCHMARKS.keys() >= set(chosen):
    sys.exit(f"Choose among: {' '.join(BENCHMARKS)}")
_, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, 65536), most_files))
sys.stdout.reconfigure(line_buffering=True)
with Sink() as sink:
    for name in chosen:
        started, stolen = time.monotonic(), usage.stolen_seconds()
        BENCHMARKS[name](sink)
        share = (usage.stolen_seconds() - stolen) / (time.monotonic() - started) / os.cpu_count()
        print(f"({name}: the host withheld {share:.1%} of the CPU)\n")
