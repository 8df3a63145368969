import argparse
import sys
import tempfile
import time

from chaos.run import chaos_run
from chaos.verdict import judge

parser = argparse.ArgumentParser(prog="chaos")
parser.add_argument("--seed", type=int, default=1)
parser.add_argument("--faults", type=int, default=200)
parser.add_argument("--jobs", type=int, default=100_000)
options = parser.parse_args()

data, started = tempfile.mkdtemp(prefix="sendy-chaos-"), time.monotonic()
print(f"Seed {options.seed}. The data and logs stay in {data}", flush=True)
with chaos_run(data, options.seed, options.faults, options.jobs) as run:
    verdict = judge(run)
for name, value in verdict.figures.items():
    print(f"{name:32}{value:>9,}")
print(*verdict.problems[:50], f"{len(verdict.problems)} problems, in {time.monotonic() - started:.0f} s", sep="\n")
sys.exit(bool(verdict.problems))
