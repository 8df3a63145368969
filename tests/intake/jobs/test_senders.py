"""Who may send from a name, and what a send sees when that changes while it waits for the domain's lock."""

import asyncio
from datetime import UTC, datetime, timedelta

import pytest

from sendy_common.errors import SendyError
from sendy_common.fields import new_id
from sendy_common.rpc.auth import Caller
from sendy_intake.domains import ownership, shares_store, store
from sendy_intake.domains.records import Finding, records_of
from sendy_intake.jobs import senders_store
from sendy_intake.jobs import store as job_store
from tests.support.queue import draft_of, open_queue

pytestmark = pytest.mark.anyio


@pytest.fixture
async def rig(postgres, monkeypatch):
    monkeypatch.setattr(ownership, "new_proofs", lambda *_: store.Proofs("token", new_id(), new_id(), b"sealed"))
    async with open_queue(postgres) as rig:
        rig.owners = ownership.Ownership(rig.db, rig.queue, None, None)
        yield rig


async def hold(rig, account, name, *, covers=False, shared_with=(), status="verified"):
    domain = await rig.owners.add(account, name, subdomains=covers)
    await store.record_check(rig.db, domain["id"], status, [], {})
    for other in shared_with:
        await shares_store.add(rig.db, domain["id"], other)
    return domain["id"]


async def signer(rig, account, name):
    async with rig.db.send_path.transaction() as tx:
        return (await senders_store.lock(tx, [(account, name)])).get((account, name), {}).get("name")


async def submit(rig, account, name, **facts):
    """The job's id, or None if it is refused."""
    draft = draft_of(account, **facts)
    draft.emails[0].domain = name
    try:
        return (await rig.submitter.submit(draft)).jobs[0].id
    except SendyError as error:
        assert error.name == "sender_identity_unavailable"


async def someone_waits_for_a_lock(rig):
    waiting = "SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'"
    async with asyncio.timeout(20):
        while not await rig.db.fetch(waiting):
            pass


async def test_the_nearest_domain_that_allows_a_sender_signs_and_anothers_domain_hides_its_parents(rig):
    owner, team, stranger = [await rig.account() for _ in range(3)]
    await hold(rig, owner, "co.example", covers=True, shared_with=[team])
    await hold(rig, owner, "private.co.example")
    await hold(rig, owner, "lapsed.co.example", status="unverified")
    await hold(rig, stranger, "theirs.co.example")
    await hold(rig, stranger, "dormant.co.example", status="unverified")
    await hold(rig, stranger, "wished.co.example", status="pending", covers=True)
    await hold(rig, owner, "exact.example", shared_with=[team])
    await hold(rig, owner, "gone.example", covers=True, shared_with=[team], status="unverified")
    top = "co.example"
    signers = {  # for the owner, the team and the stranger
        "co.example": (top, top, None),
        "a.b.co.example": (top, top, None),
        "taco.example": (None, None, None),
        "co.example.net": (None, None, None),
        "private.co.example": ("private.co.example", None, None),
        "a.private.co.example": (top, None, None),
        "lapsed.co.example": (top, None, None),
        "theirs.co.example": (None, None, "theirs.co.example"),
        "a.theirs.co.example": (None, None, None),
        "dormant.co.example": (None, None, None),
        "wished.co.example": (top, top, None),
        "exact.example": ("exact.example", "exact.example", None),
        "a.exact.example": (None, None, None),
        "gone.example": (None, None, None),
        "a.gone.example": (None, None, None),
    }

    for name, expected in signers.items():
        for account, signs in zip((owner, team, stranger), expected, strict=True):
            assert await signer(rig, account, name) == signs, name
            assert bool(await submit(rig, account, name)) == bool(signs), name


@pytest.mark.parametrize(
    ("change", "sender", "signs"),
    [
        ("DELETE FROM domain_shares WHERE domain_id = $1", "team", None),
        ("UPDATE domains SET status = 'unverified' WHERE id = $1", "team", None),
        ("UPDATE domains SET status = 'transferred' WHERE id = $1", "owner", None),
        ("UPDATE domains SET subdomains = false WHERE id = $1", "owner", "co.example"),
        ("UPDATE domains SET status = 'unverified' WHERE id = $1", "owner", "co.example"),
        ("DELETE FROM domains WHERE id = $1", "team", "co.example"),
        ("UPDATE domains SET checked_at = now() WHERE id = $1", "team", "sub.co.example"),
    ],
)
async def test_a_send_that_waited_for_a_change_goes_by_its_result(rig, change, sender, signs):
    accounts = {"owner": await rig.account(), "team": await rig.account()}
    for name in ("co.example", "sub.co.example"):
        domain_id = await hold(rig, accounts["owner"], name, covers=True, shared_with=[accounts["team"]])

    async with rig.db.transaction() as tx:
        await store.lock(tx, accounts["owner"], domain_id)
        await tx.execute(change, domain_id)
        send = asyncio.create_task(signer(rig, accounts[sender], "a.sub.co.example"))
        await someone_waits_for_a_lock(rig)
    assert await send == signs


@pytest.mark.parametrize("found_by", ["drain", "lease"])
async def test_a_transfer_fails_the_jobs_that_relied_on_the_domain_and_no_others(rig, monkeypatch, found_by):
    owner, team, heir = [await rig.account() for _ in range(3)]
    await hold(rig, owner, "co.example", covers=True, shared_with=[team, heir])
    await hold(rig, team, "team.co.example")
    lost = [(owner, "co.example"), (owner, "a.co.example"), (team, "co.example"), (team, "a.b.co.example")]
    kept = [(team, "team.co.example"), (heir, "co.example"), (owner, f"{owner}.example")]
    at = datetime.now(UTC) + timedelta(hours=1) if found_by == "drain" else None
    job_ids = [await submit(rig, *sender, at=at) for sender in lost + kept]

    if found_by == "lease":
        monkeypatch.setattr(ownership, "drain_stops", lambda _: rig.lease())
    await rig.owners.place(Caller(heir), "co.example", transfer=True)
    codes = [job.error_code or None for job in await job_store.get(rig.db, job_ids)]
    assert codes == ["domain_transferred"] * len(lost) + [None] * len(kept)
    assert await shares_store.count(rig.db) == 0


class Zone:
    """Stands in for DNS. It answers as of when it was asked, and can be slow about it once."""

    def __init__(self, *names):
        self.names, self.silent, self.meanwhile = set(names), set(), None

    async def check(self, domain):
        seen = {r.purpose: Finding(None if r.name in self.silent else r.name in self.names) for r in records_of(domain)}
        meanwhile, self.meanwhile = self.meanwhile, None
        if meanwhile:
            await meanwhile()
        return seen


async def rotating(rig):
    owner = await rig.account()
    domain = await store.get(rig.db, owner, await hold(rig, owner, "co.example"))
    return Caller(owner), domain


async def test_a_slow_check_that_a_rotation_overtakes_does_not_lose_the_verification(rig):
    caller, domain = await rotating(rig)
    rig.owners.dns = zone = Zone("_sendy.co.example")  # the old key's record has just gone

    async def rotate():
        zone.names.add(records_of(await rig.owners.add_next_key(domain, None))[-1].name)
        await rig.owners.verify(caller, domain["id"])

    zone.meanwhile = rotate
    checked = await rig.owners.verify(caller, domain["id"])
    assert (checked["status"], checked["next_selector"]) == ("verified", None)
    assert checked["selector"] != domain["selector"]


async def test_silence_about_the_next_key_keeps_a_domain_whose_old_record_has_gone(rig):
    caller, domain = await rotating(rig)
    rig.owners.dns = zone = Zone("_sendy.co.example")
    zone.silent.add(records_of(await rig.owners.add_next_key(domain, None))[-1].name)

    await rig.owners.recheck(timedelta(0))
    assert await signer(rig, caller.account_id, "co.example")
    zone.silent.clear()
    await rig.owners.recheck(timedelta(0))
    assert not await signer(rig, caller.account_id, "co.example")


async def test_a_name_of_many_labels_is_looked_up_no_more_often_than_a_short_one(rig):
    owner = await rig.account()
    await hold(rig, owner, "co.example", covers=True)
    probes = "SELECT sum(pg_stat_get_xact_numscans(indexrelid)) FROM pg_index WHERE indrelid = 'domains'::regclass"

    async def cost(labels):
        async with rig.db.send_path.transaction() as tx:
            before = await tx.fetchval(probes)
            found = await senders_store.lock(tx, [(owner, f"{'a.' * labels}n{n}.co.example") for n in range(100)])
            return len(found), await tx.fetchval(probes) - before

    assert await cost(115) == await cost(0)
