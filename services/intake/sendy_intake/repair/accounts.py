"""Applies account events again: grants, erasures, and whatever shut someone out or held mail back."""

from collections.abc import Sequence
from datetime import UTC

from sendy.events.v1.events_pb2 import AccountEvent
from sendy_common.db.database import Row
from sendy_common.fields import is_id
from sendy_intake.accounts import key_store
from sendy_intake.accounts import store as account_store
from sendy_intake.domains import shares_store
from sendy_intake.jobs import clearance_store
from sendy_intake.people import access
from sendy_intake.repair import store
from sendy_intake.repair.books import Books
from sendy_intake.retention import erasure, erasure_store
from sendy_intake.streams import journal as stream_journal


class AccountRepair:
    """Events come in no order, so whatever can be undone goes by its latest, in `finish`."""

    def __init__(self, books: Books) -> None:
        self._books = books
        self._tx = books.tx
        self._pauses: dict[str, AccountEvent] = {}
        self._domains: dict[str, AccountEvent] = {}
        self._access: dict[str, AccountEvent] = {}
        self._retentions: dict[str, AccountEvent] = {}
        self._streams: dict[str, AccountEvent] = {}
        self._closed: set[str] = set()
        self._erased: set[str] = set()
        self._keys_made: set[str] = set()
        self._keys_revoked: set[str] = set()

    async def take_events(self, events: Sequence[AccountEvent]) -> None:
        await self._books.add_grants([_grant(each) for each in events if each.type == "credits.granted"])
        for event in events:
            if event.type == "api_key.created" and is_id(event.api_key_id):
                self._keys_made.add(event.api_key_id)
            elif event.type == "api_key.revoked" and is_id(event.api_key_id):
                await self._revoke(event)
            elif event.type == "address.erased":
                await self._erase(event)
            elif event.type in ("account.paused", "account.resumed"):
                _keep_latest(self._pauses, event.account_id, event)
            elif event.type.startswith("domain.") and is_id(event.domain_id):
                _keep_latest(self._domains, event.domain_id, event)
            elif event.type == "access.changed" and is_id(event.holder_id):
                _keep_latest(self._access, event.holder_id, event)
            elif event.type == "retention.changed":
                _keep_latest(self._retentions, event.account_id, event)
            elif event.type == "stream.changed":
                _keep_latest(self._streams, f"{event.account_id}/{event.stream_settings.name}", event)
            elif event.type == "account.closed":
                self._closed.add(event.account_id)
                if event.erase:
                    self._erased.add(event.account_id)

    async def finish(self) -> None:
        tx, done = self._tx, self._books.done
        for account_id, event in self._pauses.items():
            paused, automatic = event.type == "account.paused", event.actor == "system"
            if await account_store.set_paused(tx, account_id, paused, event.reason, automatic=automatic):
                await store.date_pause(tx, account_id, None, event.time.ToDatetime(UTC))
                done["pauses"] += 1
            if not paused:
                await store.count_bounces_since(tx, account_id, event.time.ToDatetime(UTC))
        for event in self._access.values():
            done["access_changes"] += await access.apply_again(tx, event)
            done["shares_ended"] += await shares_store.end_by_id(tx, event.holder_id)
        await self._finish_domains()
        for account_id, event in self._retentions.items():
            done["retentions"] += await store.set_retention(tx, account_id, event.retention_days)
        for event in self._streams.values():
            if await account_store.exists(tx, event.account_id) and await stream_journal.apply_again(tx, event):
                await store.date_pause(tx, event.account_id, event.stream_settings.name, event.time.ToDatetime(UTC))
                done["streams"] += 1
        for account_id in await store.still_open(tx, self._closed):
            await key_store.revoke(tx, account_id, None)
            await account_store.close_account(tx, account_id)
            await clearance_store.add_stops(tx, [account_id], "purge")
            done["closings"] += 1
        for account_id in self._erased:  # again, since any of the databases may have got something back
            await account_store.note_closure(tx, account_id, erase=True)

    async def count_lost_keys(self) -> int:
        """No event holds a secret, so these have to be made again."""
        return await store.count_unknown_keys(self._tx, self._keys_made - self._keys_revoked)

    async def _finish_domains(self) -> None:
        tx, done = self._tx, self._books.done
        for domain_id, event in self._domains.items():
            if event.type == "domain.deleted":
                done["domains_deleted"] += await store.delete_domain(tx, domain_id)
            elif event.type == "domain.transferred" and await store.take_domain(tx, domain_id):
                await shares_store.end_all(tx, domain_id)
                done["transfers"] += 1

    async def _erase(self, event: AccountEvent) -> None:
        """A chore then erases the copies in events, and webhooks follows."""
        job_ids = list(filter(is_id, event.job_ids))
        email_ids = await erasure_store.emails_of(self._tx, [*job_ids, *filter(is_id, event.related_job_ids)])
        erased = await erasure.erase_stored(self._tx, email_ids, job_ids)
        self._books.done["erasures"] += len(erased.email_ids)

    async def _revoke(self, event: AccountEvent) -> None:
        self._keys_revoked.add(event.api_key_id)
        changed = await key_store.revoke(self._tx, event.account_id, [event.api_key_id])
        if event.leaked and (marked := await key_store.mark_leaked(self._tx, event.account_id, [event.api_key_id])):
            # The chore then traces the keys that came from it, and stops their mail.
            await key_store.set_tracing(self._tx, event.account_id, event.api_key_id, True)
            changed = marked
        self._books.done["revocations"] += len(changed)


def _keep_latest(latest: dict[str, AccountEvent], about: str, event: AccountEvent) -> None:
    latest[about] = max(latest.get(about, event), event, key=lambda each: each.time.ToNanoseconds())


def _grant(event: AccountEvent) -> Row:
    """Events of 0.1.0 have no `grant_id`. The reference is what makes a grant count once."""
    grant = {"id": event.grant_id or event.id, "account_id": event.account_id, "amount": event.amount}
    return grant | {"reference": event.reference, "created_at": event.time.ToDatetime(UTC)}
