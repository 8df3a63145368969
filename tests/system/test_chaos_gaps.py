"""The cluster run's check on how long sends were not taken."""

from types import SimpleNamespace

import pytest

from chaos.faults import Fault
from chaos.verdict import Verdict, check_gaps


@pytest.mark.parametrize(("smtp_is_back_at", "gap", "problems"), [(35, 26, 0), (45, 36, 1), (999, 51, 1)])
def test_a_gap_of_over_30_seconds_in_either_way_in_fails_the_run(smtp_is_back_at, gap, problems):
    taken = [(at, False) for at in range(60)] + [(at, True) for at in range(60) if not 10 <= at < smtp_is_back_at]
    submissions = [SimpleNamespace(began=at, answered=at, by_smtp=by_smtp) for at, by_smtp in taken]
    verdict = Verdict()
    check_gaps(verdict, submissions, [Fault("leader", "death", 32, start=9, end=60)])
    assert (verdict.figures["gap in s, death, leader"], len(verdict.problems)) == (gap, problems)
