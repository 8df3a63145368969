import asyncio
from contextlib import asynccontextmanager

import grpc
import pytest
from pydantic import SecretStr

from sendy.intake.v1 import internal_pb2 as pb
from sendy.intake.v1.internal_pb2_grpc import MimeServiceStub
from sendy_common.errors import SendyError, invalid
from sendy_common.rpc.serving import Guard, add_service
from sendy_smtp_edge import call_streams
from sendy_smtp_edge.call_streams import StreamedCall

SERVICE = pb.DESCRIPTOR.services_by_name["MimeService"]


class Intake:
    """Answers with a job for each recipient, unless the request's id asks for something else."""

    async def submit_mime(self, request, _):
        [submission] = request.submissions
        if submission.request_id == "refuse":
            raise invalid("No.")
        if submission.request_id == "hang":
            await asyncio.Event().wait()
        return pb.SubmitMimeResponse(results=[pb.MimeResult(job_ids=submission.recipients)])


@asynccontextmanager
async def connected(token="token"):
    """Gives a function that returns how many results came, and the streams that it has opened."""
    server, streams = grpc.aio.server(), []
    add_service(server, SERVICE, Intake(), Guard(SecretStr("token")))
    port = server.add_insecure_port("127.0.0.1:0")
    await server.start()
    async with grpc.aio.insecure_channel(f"127.0.0.1:{port}", [("grpc.enable_http_proxy", 0)]) as channel:
        stub = MimeServiceStub(channel)

        def open_stream(**options):
            streams.append(stub.SubmitMimeStream(**options))
            return streams[-1]

        call = StreamedCall(open_stream, token)

        async def submit(jobs=1, name="", timeout=30):
            request = pb.SubmitMimeRequest(submissions=[pb.MimeSubmission(request_id=name, recipients=["to"] * jobs)])
            return len((await call(request, timeout=timeout)).results[0].job_ids)

        try:
            yield submit, streams
        finally:
            await server.stop(None)


@pytest.fixture(autouse=True)
def long_streams(monkeypatch):
    monkeypatch.setattr(call_streams, "STREAM_SECONDS", 60)


def test_calls_in_turn_share_a_stream_and_calls_together_get_their_own_answers():
    async def main():
        async with connected() as (submit, streams):
            assert [await submit(jobs) for jobs in (1, 2, 3)] == [1, 2, 3]
            assert len(streams) == 1
            assert await asyncio.gather(*map(submit, (4, 5, 6))) == [4, 5, 6]

    asyncio.run(main())


def test_a_refusal_or_a_timeout_spoils_no_later_call():
    async def main():
        async with connected() as (submit, _):
            with pytest.raises(grpc.aio.AioRpcError, match="INVALID_ARGUMENT"):
                await submit(name="refuse")
            assert await submit(2) == 2
            with pytest.raises(SendyError, match="not answering"):
                await submit(name="hang", timeout=0.05)
            assert await submit(3) == 3

    asyncio.run(main())


def test_an_idle_stream_is_closed_so_that_no_replica_waits_for_it(monkeypatch):
    monkeypatch.setattr(call_streams, "STREAM_SECONDS", 0.05)

    async def main():
        async with connected() as (submit, streams):
            await submit()
            assert await streams[0].code() == grpc.StatusCode.CANCELLED
            assert await submit(2) == 2

    asyncio.run(main())


def test_a_stream_needs_the_service_token():
    async def main():
        async with connected("wrong") as (submit, _):
            with pytest.raises(grpc.aio.AioRpcError, match="UNAUTHENTICATED"):
                await submit()

    asyncio.run(main())
