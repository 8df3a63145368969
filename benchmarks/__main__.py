import resource
import sys

from benchmarks import endurance, history, latency, throughput
from benchmarks.sink import Sink

BENCHMARKS = {
    "throughput": throughput.against_postfix,
    "slow": throughput.slow_provider,
    "latency": latency.steady,
    "large": latency.beside_large,
    "backlog": latency.behind_backlog,
    "history": history.long_history,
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
        BENCHMARKS[name](sink)
