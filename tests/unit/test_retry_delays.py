from hypothesis import given
from hypothesis import strategies as st

from sendy_intake.jobs.lifecycle import RetryPolicy


@given(st.integers(1, 2000))
def test_the_delay_triples_up_to_six_hours_with_a_fifth_of_jitter(attempts):
    middle = min(5 * 3 ** (attempts - 1), 6 * 3600)
    delays = [RetryPolicy(5, 12).delay(attempts).total_seconds() for _ in range(200)]
    assert 0.8 * middle <= min(delays) < 0.9 * middle and 1.1 * middle < max(delays) <= 1.2 * middle
