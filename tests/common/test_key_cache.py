import asyncio

import pytest

from sendy.intake.v1.internal_pb2 import KeyOwner
from sendy_common.errors import SendyError, unavailable
from sendy_common.rpc.auth import KeyCache
from tests.support.virtual_time import run_in_virtual_time

OWNER = KeyOwner(account_id="an account")


def failing_once(error):
    answers = [error, OWNER]

    async def look_up(_):
        await asyncio.sleep(1)
        if isinstance(answer := answers.pop(0), SendyError):
            raise answer
        return answer

    return KeyCache(look_up)


@pytest.mark.parametrize(("patience", "ending"), [(5, SendyError), (0.5, TimeoutError)], ids=["waits", "hangs up"])
def test_an_outage_is_not_remembered_whatever_the_caller_does(patience, ending):
    async def main():
        keys = failing_once(unavailable("Intake is down."))
        with pytest.raises(ending):
            await asyncio.wait_for(keys.owner("secret"), patience)
        await asyncio.sleep(1)
        return await keys.owner("secret")

    assert run_in_virtual_time(main) == OWNER


def test_a_wrong_key_is_remembered():
    async def main():
        keys = failing_once(SendyError("unauthenticated", "No such key."))
        for _ in range(2):
            with pytest.raises(SendyError, match="No such key"):
                await keys.owner("secret")

    run_in_virtual_time(main)
