"""Today's code and the last release in turns, on one SMTP connection."""

from statistics import median

from benchmarks import load, rig
from tests.support.release import SECOND_RELEASE, sendy_at


def against_release(sink, rounds=5, count=600):
    with rig.sendy(sink) as ours, rig.sendy(sink, command=sendy_at(SECOND_RELEASE)) as theirs:
        sides = [(stack, rig.warm_target(stack, sink), []) for stack in (ours, theirs)]
        for _ in range(rounds):
            for stack, target, rates in sides:
                rates.append(round(rig.throughput(sink, load.Smtp, target, count, connections=1)))
                rig.settle(stack)
    today, before = (rates for *_, rates in sides)
    print(
        f"SMTP on one connection: {median(today)} a second {today}, and {median(before)} at {SECOND_RELEASE} {before}"
    )
    print(f"{median(today) / median(before):.2f} times the release")
