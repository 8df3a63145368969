import time


def eventually(check, seconds=30, every=0.05):
    """Returns the first true result of `check`, which may also fail an assertion until then."""
    deadline = time.monotonic() + seconds
    while True:
        late = time.monotonic() > deadline
        try:
            if result := check():
                return result
            assert not late, f"Still {result!r} after {seconds} s"
        except AssertionError:
            if late:
                raise
        time.sleep(every)
