"""The first page of every list and filter, with 2,000,000 jobs stored."""

import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from statistics import median
from urllib.parse import quote

from benchmarks import rig
from benchmarks.neighbours import filling
from benchmarks.neighbours.bystander import Bystander
from benchmarks.targets import judged

JOBS = 2_000_000
TARGET_MS = 50
SHOWN = 8
COMMON_KEY, RARE_KEY = (f"00000000-0000-0000-0000-00000000000{number}" for number in (1, 2))
ACCOUNT_LISTS = ("emails", "suppressions", "domains", "api-keys", "webhooks", "usage", "credits")
OPERATOR_LISTS = ("accounts", "holds", "ledgers", "blocks", "queue")


def first_pages(sink, scale):
    count = round(JOBS * scale)
    with rig.sendy(sink) as stack:
        busy, dormant, small = (stack.new_account() for _ in range(3))
        _fill(stack, count, busy, dormant, small)

        filters = _filters(count)
        pages = {("operator", stack.admin, f"/{name}") for name in OPERATOR_LISTS}
        pages |= {("operator", stack.admin, f"/jobs?{each}") for each in filters}
        for name, account in {"busy": busy, "dormant": dormant, "small": small}.items():
            pages |= {(name, account.api, f"/{each}") for each in ACCOUNT_LISTS}
            pages |= {(name, account.api, f"/jobs?{each}") for each in filters}
            pages.add((f"operator, {name}", stack.admin, f"/jobs?account_id={account.id}"))
        times = sorted(((_milliseconds(client, path), who, path) for who, client, path in pages), reverse=True)

        missed = sum(milliseconds >= TARGET_MS for milliseconds, *_ in times)
        print(f"{len(times)} first pages with {count:,} jobs stored: median {times[len(times) // 2][0]:.0f} ms,")
        print(f"{missed} at {TARGET_MS} ms or more {judged(not missed)}. The slowest:")
        for milliseconds, who, path in times[: max(SHOWN, missed)]:
            print(f"{milliseconds:8.0f} ms  {who:18}{path}")

        with Bystander(stack, sink).watching("twelve listing by a tag") as notes, ThreadPoolExecutor(12) as pool:
            notes.append(f"(they got {dict(sum(pool.map(_keep_listing, [busy] * 12), Counter()))})")


def _fill(stack, count, busy, dormant, small):
    """The oldest tenth is the dormant account's. Rare values are among the oldest, where a scan finds them last."""
    rare = f"n < {count // 5} AND n % 5000 = 1"
    failed = "n % 100 = 7"
    kind = f"CASE WHEN {rare} THEN 'rare' WHEN n % 10 = 0 THEN 'reset' ELSE 'receipt' END"
    tags = f"""jsonb_build_array(
        jsonb_build_object('name', 'kind', 'value', {kind}), jsonb_build_object('name', 'order', 'value', n::text))"""
    filling.insert_emails(stack, count, tags=tags)
    filling.insert_jobs(
        stack,
        count,
        account_id=f"""CASE WHEN n < {count // 10} THEN '{dormant.id}' WHEN n % 10007 = 0 THEN '{small.id}'
            ELSE '{busy.id}' END::uuid""",
        recipient="CASE WHEN n % 20 = 3 THEN 'common' ELSE 'to-' || n END || '@example.org'",
        status=f"CASE WHEN {failed} THEN 'failed' ELSE 'accepted' END",
        error_code=f"CASE WHEN {failed} THEN 'provider_rejected' ELSE '' END",
        delivery_status=f"""CASE WHEN {failed} THEN 'soft_bounced' WHEN {rare} THEN 'bounced'
            WHEN n < {count // 5} AND n % 5000 = 2 THEN 'unknown' ELSE 'delivered' END""",
        stream=f"CASE WHEN {rare} THEN 'rare' WHEN n % 3 = 0 THEN 'digest' ELSE 'default' END",
        api_key_id=f"CASE WHEN {rare} THEN '{RARE_KEY}' ELSE '{COMMON_KEY}' END::uuid",
        attempts="1",
        ended_at=filling.MADE_AT,
    )
    filling.vacuum(stack)


def _filters(count):
    """Common, rare and absent values of each, and pairs of which no job or few have both."""
    old = count // 8 // 20 * 20
    early, late = (quote((filling.START + filling.STEP * n).isoformat()) for n in (old, count - old))
    return [
        "",
        *(f"status={each}" for each in ("queued", "processing", "accepted", "failed")),
        *(f"delivery_status={each}" for each in ("unknown", "soft_bounced", "delivered", "bounced", "complained")),
        *(f"recipient={each}@example.org" for each in ("common", f"to-{old}", "nobody")),
        *(f"idempotency_key=order/{each}" for each in (old, "none")),
        *(f"message_id={each}@example.com" for each in (old, "none")),
        *(f"tag={each}" for each in ("kind:receipt", "kind:reset", "kind:rare", f"order:{old}", "kind:none")),
        *(f"stream={each}" for each in ("default", "digest", "rare", "none")),
        *(f"api_key_id={each}" for each in (COMMON_KEY, RARE_KEY)),
        *(f"created_{side}={moment}" for side in ("before", "after") for moment in (early, late)),
        "tag=kind:receipt&status=failed",
        "tag=kind:receipt&delivery_status=bounced",
        f"tag=kind:receipt&created_before={early}",
        "status=accepted&delivery_status=unknown",
        "recipient=common@example.org&status=queued",
        "recipient=common@example.org&tag=kind:reset",
    ]


def _milliseconds(client, path):
    """The median of five. A page that fails counts for as long as it took, since only a slow one does."""
    times = []
    while len(times) < 5 and sum(times) < 2:
        started = time.monotonic()
        response = client.get(path)
        times.append(time.monotonic() - started)
        assert response.status_code == 200 or (response.status_code == 503 and times[-1] > 1), (path, response.text)
    return median(times) * 1000


def _keep_listing(account):
    deadline, statuses = time.monotonic() + 6, Counter()
    while time.monotonic() < deadline:
        statuses[account.api.get("/jobs?tag=kind:receipt").status_code] += 1
    return statuses
