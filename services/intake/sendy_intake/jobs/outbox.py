"""The relay of job events."""

from sendy_common.db.database import Pool
from sendy_common.events import outbox
from sendy_common.events.outbox_store import Outbox
from sendy_common.events.set_aside import SetAside
from sendy_common.events.topics import JOB_EVENTS
from sendy_common.runtime.settings import KafkaSettings

# Every release takes the same lock, so only one relays during an upgrade.
JOB_OUTBOX = Outbox("outbox", JOB_EVENTS, lock_id=1)


class Relay(outbox.Relay):
    def __init__(self, db: Pool, settings: KafkaSettings, set_aside: SetAside) -> None:
        super().__init__(db, settings, set_aside, JOB_OUTBOX)
