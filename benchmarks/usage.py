"""CPU time and memory of processes, from /proc."""

import os
import re
import time
from pathlib import Path


def cpu_seconds(pid):
    """With its children, living and dead."""
    try:
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    except (FileNotFoundError, ProcessLookupError):
        return 0
    return sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK") + sum(map(cpu_seconds, children))


def machine_seconds():
    """The CPU time of every process and of the kernel."""
    user, nice, system, _, _, hard, soft = map(int, Path("/proc/stat").read_text().split()[1:8])
    return (user + nice + system + hard + soft) / os.sysconf("SC_CLK_TCK")


def stolen_seconds():
    """CPU time that a virtual machine's host gave to others."""
    return int(Path("/proc/stat").read_text().split()[8]) / os.sysconf("SC_CLK_TCK")


def memory_mb(pid, peak=False):
    status = Path(f"/proc/{pid}/status").read_text()
    return int(re.search(rf"{'VmHWM' if peak else 'VmRSS'}:\s+(\d+)", status)[1]) / 1024


def forget_peak(pid):
    Path(f"/proc/{pid}/clear_refs").write_text("5")


def parts(stack):
    return {path.stem: int(path.read_text()) for path in sorted(stack.data.glob("run/*.pid"))}


def cpu_by_part(stack):
    return {name: cpu_seconds(pid) for name, pid in parts(stack).items()}


def cpu_shares(stack, seconds):
    """The share of one core that each part takes over the next seconds."""
    before = cpu_by_part(stack)
    time.sleep(seconds)
    return {name: (used - before[name]) / seconds for name, used in cpu_by_part(stack).items()}
