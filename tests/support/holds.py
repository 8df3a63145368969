from contextlib import contextmanager

from sendy.billing.v1.internal_pb2 import RESERVE_RESULT_HELD, Reservation, ReserveRequest
from sendy.billing.v1.internal_pb2_grpc import HoldServiceStub
from sendy_common.fields import new_id
from tests.support.rpc import bearer, channel


@contextmanager
def hold_without_a_job(account):
    """Gives a job id that intake does not know, so that only an event from Kafka can settle its hold."""
    stack, job_id = account.stack, new_id()
    request = ReserveRequest(
        reservations=[Reservation(submission_id=new_id(), account_id=account.id, job_ids=[job_id])]
    )
    with channel(stack.port("billing")) as connection:
        reply = HoldServiceStub(connection).Reserve(request, metadata=bearer(stack.recall("service_token")), timeout=30)
    assert reply.results == [RESERVE_RESULT_HELD]
    try:
        yield job_id
    finally:
        clear_books(account)


def clear_books(account):
    """Other tests audit the same stack. For an account that is left with no job."""
    account.stack.sql(
        "billing",
        """
        WITH no_holds AS (DELETE FROM holds WHERE account_id = $1),
            no_usage AS (DELETE FROM daily_usage WHERE account_id = $1)
        UPDATE balances SET available = granted, reserved = 0, used = 0 WHERE account_id = $1
        """,
        account.id,
    )
