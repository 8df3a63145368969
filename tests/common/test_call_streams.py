import asyncio
from contextlib import asynccontextmanager

import grpc
import pytest
from pydantic import SecretStr

from sendy.billing.v1 import internal_pb2 as pb
from sendy.billing.v1.internal_pb2_grpc import HoldServiceStub
from sendy_common.errors import SendyError, invalid
from sendy_common.rpc import call_streams
from sendy_common.rpc.call_streams import StreamedCall
from sendy_common.rpc.serving import Guard, add_service

SERVICE = pb.DESCRIPTOR.services_by_name["HoldService"]


class Billing:
    """Answers with a result for each job, unless the submission's id asks for something else."""

    def __getattr__(self, _):
        return self.reserve

    async def reserve(self, request, _=None):
        [reservation] = request.reservations
        if reservation.submission_id == "refuse":
            raise invalid("No.")
        if reservation.submission_id == "hang":
            await asyncio.Event().wait()
        return pb.ReserveResponse(results=[pb.RESERVE_RESULT_HELD] * len(reservation.job_ids))


def add_first_release(server):
    handler = grpc.unary_unary_rpc_method_handler(
        Billing().reserve, pb.ReserveRequest.FromString, pb.ReserveResponse.SerializeToString
    )
    server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(SERVICE.full_name, {"Reserve": handler})])


@asynccontextmanager
async def connected(
    token="token", add=lambda server: add_service(server, SERVICE, Billing(), Guard(SecretStr("token")))
):
    """Gives a function that returns how many results came, and the streams that it has opened."""
    server, streams = grpc.aio.server(), []
    add(server)
    port = server.add_insecure_port("127.0.0.1:0")
    await server.start()
    async with grpc.aio.insecure_channel(f"127.0.0.1:{port}", [("grpc.enable_http_proxy", 0)]) as channel:
        stub = HoldServiceStub(channel)

        def open_stream(**options):
            streams.append(stub.ReserveStream(**options))
            return streams[-1]

        call = StreamedCall(open_stream, stub.Reserve, token)

        async def reserve(jobs=1, name="", timeout=30):
            request = pb.ReserveRequest(reservations=[pb.Reservation(submission_id=name, job_ids=["id"] * jobs)])
            return len((await call(request, timeout=timeout)).results)

        try:
            yield reserve, streams
        finally:
            await server.stop(None)


@pytest.fixture(autouse=True)
def long_streams(monkeypatch):
    monkeypatch.setattr(call_streams, "STREAM_SECONDS", 60)


def test_calls_in_turn_share_a_stream_and_calls_together_get_their_own_answers():
    async def main():
        async with connected() as (reserve, streams):
            assert [await reserve(jobs) for jobs in (1, 2, 3)] == [1, 2, 3]
            assert len(streams) == 1
            assert await asyncio.gather(*map(reserve, (4, 5, 6))) == [4, 5, 6]

    asyncio.run(main())


def test_a_refusal_or_a_timeout_spoils_no_later_call():
    async def main():
        async with connected() as (reserve, _):
            with pytest.raises(grpc.aio.AioRpcError, match="INVALID_ARGUMENT"):
                await reserve(name="refuse")
            assert await reserve(2) == 2
            with pytest.raises(SendyError, match="not answering"):
                await reserve(name="hang", timeout=0.05)
            assert await reserve(3) == 3

    asyncio.run(main())


def test_an_idle_stream_is_closed_so_that_no_replica_waits_for_it(monkeypatch):
    monkeypatch.setattr(call_streams, "STREAM_SECONDS", 0.05)

    async def main():
        async with connected() as (reserve, streams):
            await reserve()
            assert await streams[0].code() == grpc.StatusCode.CANCELLED
            assert await reserve(2) == 2

    asyncio.run(main())


def test_a_stream_needs_the_service_token():
    async def main():
        async with connected("wrong") as (reserve, _):
            with pytest.raises(grpc.aio.AioRpcError, match="UNAUTHENTICATED"):
                await reserve()

    asyncio.run(main())


def test_a_replica_of_the_first_release_is_called_without_a_stream():
    async def main():
        async with connected(add=add_first_release) as (reserve, _):
            assert [await reserve(jobs) for jobs in range(1, 20)] == list(range(1, 20))

    asyncio.run(main())
