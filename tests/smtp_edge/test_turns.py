"""Accounts take turns in smtp-edge, shown by the order of events."""

import asyncio

import pytest

from sendy.intake.v1.internal_pb2 import MimeResult, MimeSubmission, SubmitMimeResponse
from sendy_common.fields.limits import LARGE_MESSAGE_BYTES
from sendy_common.mail.smtp_server import Dialogue, Port
from sendy_smtp_edge.forwarding import Forwarder


@pytest.mark.parametrize("size", [100, LARGE_MESSAGE_BYTES + 1])
def test_messages_that_intake_is_slow_over_hold_up_no_other_accounts(size):
    async def scenario():
        may_finish = asyncio.Event()

        async def submit_mime(request, **_):
            if any(each.account_id == "costly" for each in request.submissions):
                await may_finish.wait()
            return SubmitMimeResponse(results=[MimeResult(job_ids=[each.account_id]) for each in request.submissions])

        forwarder = Forwarder(submit_mime, submit_mime)
        *costly, small = (
            asyncio.create_task(forwarder.forward(MimeSubmission(account_id=name), b"x" * size))
            for name in ["costly"] * 10 + ["other"]
        )
        assert await asyncio.wait_for(small, 10) == ["other"]
        assert not any(each.done() for each in costly)
        may_finish.set()
        assert await asyncio.gather(*costly) == [["costly"]] * 10

    asyncio.run(scenario())


def test_a_flood_of_pipelined_commands_lets_another_connection_in_between():
    seen = []

    class Recording(Dialogue):
        def add_recipient(self, recipients, address):
            seen.append(address)
            return "250 2.1.5 OK"

        async def take_message(self, sender, recipients, content):
            raise AssertionError

    async def talk(address, commands):
        reader, writer = await asyncio.open_connection(*address)
        writer.write(b"HELO a\r\nMAIL FROM:<>\r\n" + commands + b"QUIT\r\n")
        await reader.read()
        writer.close()

    async def scenario():
        port = Port("sendy.test", 1000, 30, 10)
        async with await asyncio.get_running_loop().create_server(lambda: Recording(port), "127.0.0.1") as server:
            address = server.sockets[0].getsockname()
            flood = b"NOOP\r\n" * 1000 + b"RCPT TO:<flood@example.org>\r\n"
            await asyncio.gather(talk(address, flood), talk(address, b"RCPT TO:<small@example.org>\r\n"))

    asyncio.run(scenario())
    assert seen == ["small@example.org", "flood@example.org"]
