from contextlib import contextmanager

from sendy_common.fields import new_id


@contextmanager
def job_unknown_to_intake(account):
    """Gives a job id that only an event from Kafka can charge. Other tests audit the same stack, so it is undone."""
    try:
        yield new_id()
    finally:
        clear_books(account)


def clear_books(account):
    """For an account that has no accepted job."""
    for table in ("charges", "daily_usage"):
        account.stack.sql("billing", f"DELETE FROM {table} WHERE account_id = $1", account.id)
