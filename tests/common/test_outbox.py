"""The order and the size of what the relay takes from the outbox."""

import pytest

from sendy.events.v1.events_pb2 import JobEvent
from sendy_common.events import outbox_store
from sendy_intake.jobs.events import ROW_BYTES
from sendy_intake.main import JOB_OUTBOX
from tests.support.queue import open_queue

pytestmark = pytest.mark.anyio
HEAVY_TAGS = [(f"tag{n}", "請" * 250) for n in range(28)]
BATCH_BYTES = 600_000


async def drain(rig):
    """The batches that the relay would publish."""
    batches = []
    while rows := await outbox_store.next_rows(rig.db.send_path, JOB_OUTBOX, BATCH_BYTES):
        batches.append([JobEvent.FromString(event) for row in rows for event in row["events"]])
        await outbox_store.delete(rig.db.send_path, JOB_OUTBOX, [row["id"] for row in rows])
        assert rows[0]["more"] == bool(await rig.db.fetchval("SELECT count(*) FROM outbox"))
    return batches


async def test_batches_are_bounded_in_bytes_and_another_accounts_event_goes_in_the_first(postgres):
    async with open_queue(postgres) as rig:
        heavy_jobs = await rig.add(await rig.account(), 200, tags=HEAVY_TAGS)
        [light_job] = await rig.add(await rig.account())
        batches = await drain(rig)

    assert light_job in [event.job_id for event in batches[0]]
    assert max(sum(event.ByteSize() for event in batch) for batch in batches) < BATCH_BYTES + 2 * ROW_BYTES
    heavy = [event for batch in batches for event in batch if event.job_id != light_job]
    assert [event.job_id for event in heavy] == heavy_jobs
    assert [(tag.name, tag.value) for tag in heavy[-1].tags] == HEAVY_TAGS
