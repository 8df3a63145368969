"""Every type of account event reaches Kafka, and says who acted."""

import pytest

from sendy_common.events.topics import ACCOUNT_EVENT_TYPES
from tests.support.account import ok, tomorrow, unique_address
from tests.support.topic_reader import account_events
from tests.support.waiting import eventually


@pytest.mark.slow
def test_each_change_makes_one_event_that_names_its_actor(stack, dns_server):
    account, heir = stack.new_account(10, trusted=False), stack.new_account(0, trusted=False)
    [own_key] = ok(account.api.get("/api-keys"))["data"]
    domain, address = account.prove_domain(dns_server), unique_address()

    ok(account.api.patch("/credits", json={"low_at": 10}))
    account.send(to=address, scheduled_at=tomorrow())
    made = ok(account.api.post("/api-keys", json={"name": "Short-lived", "scope": "send"}))
    ok(account.api.delete(f"/api-keys/{made['id']}"))
    for _ in range(2):
        ok(account.api.post("/erasures", json={"address": address}))
    for paused in True, True, False, False:
        account.update(paused=paused)
    dns_server.withdraw(domain)
    eventually(lambda: ok(account.api.get(f"/domains/{domain['id']}"))["status"] == "unverified")
    ok(stack.admin.post(f"/domains/{account.domain}/transfer", json={"account_id": heir.id}))

    by_key, by_operator, by_sendy = ("api_key", own_key["id"]), ("operator", ""), ("system", "")
    expected = [
        ("api_key.created", *by_operator),
        ("credits.granted", *by_operator),
        ("domain.verified", *by_key),
        ("credits.low", *by_sendy),
        ("api_key.created", *by_key),
        ("api_key.revoked", *by_key),
        ("address.erased", *by_key),
        ("account.paused", *by_operator),
        ("account.resumed", *by_operator),
        ("domain.unverified", *by_sendy),
        ("domain.transferred", *by_operator),
    ]
    assert {kind for kind, *_ in expected} == set(ACCOUNT_EVENT_TYPES)

    def all_published():
        events = sorted(account_events(stack, account.id), key=lambda event: event.time.ToNanoseconds())
        assert [(event.type, event.actor, event.actor_api_key_id) for event in events] == expected
        return events

    events = eventually(all_published, every=0.5)
    assert not any(secret in str(events) for secret in (address, account.key, made["secret"]))
