"""The log of deliveries: listing, replaying and pruning."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import ColumnElement, Select, any_, delete, func, literal, or_, select, tuple_, union_all, update

from sendy_common.db.column_types import Id
from sendy_common.db.database import Queries, Row
from sendy_common.fields import Page
from sendy_webhooks.tables import deliveries, endpoints

STATUSES = ("pending", "succeeded", "failed")
# A delivery that is due sooner may be in mid-post, since its lease looks the same.
_LONG_WAIT = timedelta(minutes=1)
_AWAITS_REPLAY = or_(
    deliveries.c.status == "failed",
    (deliveries.c.error != "") & (deliveries.c.next_attempt_at > func.now() + _LONG_WAIT),
)

_SHOWN = (
    deliveries.c.id,
    deliveries.c.webhook_id,
    deliveries.c.event_id,
    deliveries.c.event_type,
    deliveries.c.job_id,
    deliveries.c.status,
    deliveries.c.attempts,
    deliveries.c.response_status,
    deliveries.c.error,
    deliveries.c.last_attempt_at,
    deliveries.c.next_attempt_at,
    deliveries.c.created_at,
)


async def make_due(db: Queries, webhook_id: str, delivery_id: str, attempts: int | None = None) -> Row | None:
    """With `attempts`, one that has had another number of them is returned unchanged."""
    # Written so that the plan goes by the delivery's id, not through all of the endpoint's.
    this_one = (deliveries.c.id == delivery_id, deliveries.c.webhook_id.is_not_distinct_from(webhook_id))
    due = update(deliveries).where(*this_one).values(status="pending", next_attempt_at=func.now()).returning(*_SHOWN)
    changed = await db.fetchrow(due if attempts is None else due.where(deliveries.c.attempts == attempts))
    return changed or await db.fetchrow(select(*_SHOWN).where(*this_one))


async def list_failed(db: Queries, webhook_id: str, since: datetime, page: Page) -> list[Row]:
    return await _page(
        db, webhook_id, ("pending", "failed"), page, _AWAITS_REPLAY, deliveries.c.last_attempt_at >= since
    )


async def make_failed_due(db: Queries, ids: Sequence[str]) -> int:
    still_failed = update(deliveries).where(deliveries.c.id.in_(ids), _AWAITS_REPLAY)
    return await db.execute(still_failed.values(status="pending", next_attempt_at=func.now()))


async def get_for_event(db: Queries, webhook_id: str, event_id: str) -> Row | None:
    return await db.fetchrow(
        select(*_SHOWN).where(deliveries.c.event_id == event_id, deliveries.c.webhook_id == webhook_id)
    )


async def give_back_attempt(db: Queries, leased: Row, error: str, delay: timedelta) -> None:
    await db.execute(
        update(deliveries)
        .where(deliveries.c.id == leased["id"], deliveries.c.attempts == leased["attempts"])
        .values(attempts=leased["attempts"] - 1, response_status=0, error=error, next_attempt_at=func.now() + delay)
    )


async def list_page(db: Queries, webhook_id: str, status: str, page: Page) -> list[Row]:
    return await _page(db, webhook_id, [status] if status else STATUSES, page)


async def _page(
    db: Queries, webhook_id: str, statuses: Sequence[str], page: Page, *conditions: ColumnElement[bool]
) -> list[Row]:
    newest_of_each_status = union_all(
        *(
            select(*_SHOWN)
            # A range, where `status =` would let the plan walk all endpoints' deliveries by id.
            .where(deliveries.c.webhook_id == webhook_id, deliveries.c.status >= each, *conditions)
            .where(tuple_(deliveries.c.status, deliveries.c.id) < tuple_(literal(each), literal(page.before, Id)))
            .order_by(deliveries.c.status.desc(), deliveries.c.id.desc())
            .limit(page.fetch)
            for each in statuses
        )
    ).subquery()
    return await db.fetch(select(newest_of_each_status).order_by(newest_of_each_status.c.id.desc()).limit(page.fetch))


async def list_ids(db: Queries, after: str, before: str, limit: int) -> list[str]:
    ids = deliveries.c.id
    return [
        row["id"] for row in await db.fetch(select(ids).where(ids > after, ids < before).order_by(ids).limit(limit))
    ]


async def delete_old(db: Queries, first: str, last: str, spare_pending_for: timedelta) -> None:
    enabled = select(endpoints.c.enabled).where(endpoints.c.id == deliveries.c.webhook_id).scalar_subquery()
    over = or_(deliveries.c.status != "pending", ~enabled, deliveries.c.created_at < func.now() - spare_pending_for)
    await _delete_unlocked(db, select(deliveries.c.id).where(deliveries.c.id.between(first, last), over))


async def delete_some_of(db: Queries, webhook_id: str, limit: int) -> int:
    in_index_order = select(deliveries.c.id).order_by(deliveries.c.status, deliveries.c.id)
    return await _delete_unlocked(db, in_index_order.where(deliveries.c.webhook_id == webhook_id).limit(limit))


async def _delete_unlocked(db: Queries, ids: Select[Any]) -> int:
    chosen = func.array(ids.with_for_update(skip_locked=True).correlate(None).scalar_subquery())
    return await db.execute(delete(deliveries).where(deliveries.c.id == any_(chosen)))


async def oldest_due_seconds(db: Queries) -> float:
    """Failing endpoints are left out: their backlog says nothing about Sendy."""
    first_due = (
        select(func.min(deliveries.c.next_attempt_at))
        .where(deliveries.c.webhook_id == endpoints.c.id, deliveries.c.next_attempt_at <= func.now())
        .scalar_subquery()
    )
    working = (endpoints.c.enabled, endpoints.c.failing_since.is_(None))
    wait = await db.fetchval(select(func.now() - func.min(first_due)).select_from(endpoints).where(*working))
    return float(wait.total_seconds()) if wait else 0
