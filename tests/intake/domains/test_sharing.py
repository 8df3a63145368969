"""Domains that several accounts send from, and domains that cover their subdomains."""

import pytest

from tests.support.account import job_ids_in, ok, refused, unique_address
from tests.support.command import Command
from tests.support.signatures import verifies


@pytest.fixture
def owner(stack):
    return stack.new_account(trusted=False)


@pytest.fixture
def domain(owner, dns_server):
    return owner.prove_domain(dns_server)


@pytest.fixture
def team(stack, owner, domain):
    """It has a share, and no domain of its own."""
    team = stack.new_account(trusted=False)
    team.domain, team.sender = owner.domain, owner.sender
    ok(stack.admin.post(f"/domains/{owner.domain}/shares", json={"account_id": team.id}))
    return team


def cover(owner, domain, subdomains=True):
    assert ok(owner.api.patch(f"/domains/{domain['id']}", json={"subdomains": subdomains}))["subdomains"] == subdomains


def send_from(account, name, **fields):
    return account.post(account.email(**{"from": f"hi@{name}"}, **fields))


def may_send(account, name):
    response = send_from(account, name)
    return response.status_code == 202 or not refused(response, 403, "sender_identity_unavailable")


def test_teams_share_a_domain_and_each_pays_for_and_sees_its_own_mail(owner, domain, team, provider):
    to = unique_address()
    team.send(to=to)
    job_ids_in(team.submit(team.message(), [unique_address()]))

    assert verifies(provider.wait_for(to).content, domain["records"])
    team.wait_for_credits(98)
    assert (owner.credits()["available"], owner.jobs()) == (100, [])
    for each in (owner, team):
        [share] = ok(each.api.get("/domain-shares"))["data"]
        assert (share["name"], share["account_id"], share["owner_account_id"]) == (owner.domain, team.id, owner.id)
    refused(team.api.delete(f"/domains/{domain['id']}"), 404, "not_found")


@pytest.mark.parametrize("ending", ["unshared", "deleted", "unverified", "transferred"])
def test_when_the_right_ends_the_teams_jobs_fail_as_the_owners_would(stack, owner, domain, team, dns_server, ending):
    job_id = team.hold_a_job()
    if ending == "unshared":
        ok(stack.admin.delete(f"/domains/{owner.domain}/shares/{team.id}"))
    elif ending == "deleted":
        ok(owner.api.delete(f"/domains/{domain['id']}"))
    elif ending == "unverified":
        dns_server.withdraw(domain)
        ok(owner.api.post(f"/domains/{domain['id']}/verify"))
    else:
        heir = stack.new_account(credits=0, trusted=False)
        ok(stack.admin.post(f"/domains/{owner.domain}/transfer", json={"account_id": heir.id}))
    team.update(paused=False)

    error = "domain_transferred" if ending == "transferred" else "sender_identity_unavailable"
    team.wait(job_id, "failed", error=error, attempts=0)
    team.wait_for_credits(100)
    assert not may_send(team, owner.domain)


def test_a_team_that_is_given_the_domain_keeps_its_queue(stack, owner, team):
    job_id = team.hold_a_job()
    ok(stack.admin.post(f"/domains/{owner.domain}/transfer", json={"account_id": team.id}))
    team.update(paused=False)
    team.wait(job_id)


def test_a_domain_covers_its_subdomains_only_while_it_is_told_to(owner, domain, team, provider):
    billing, to = f"eu.billing.{owner.domain}", unique_address()
    assert not may_send(owner, billing)

    cover(owner, domain)
    ok(send_from(owner, billing, to=to), 202)
    assert verifies(provider.wait_for(to).content, domain["records"])
    assert may_send(team, billing)
    assert not may_send(owner, f"not{owner.domain}")
    cover(owner, domain, False)
    assert not may_send(owner, billing)


def test_a_subdomain_is_left_out_once_another_account_holds_it(stack, owner, domain, dns_server):
    cover(owner, domain)
    billing, other = f"billing.{owner.domain}", stack.new_account(trusted=False)
    pending = ok(other.api.post("/domains", json={"name": billing}))
    assert may_send(owner, billing)

    dns_server.publish(pending)
    ok(other.api.post(f"/domains/{pending['id']}/verify"))
    names = (billing, f"eu.{billing}", f"news.{owner.domain}")
    assert [may_send(owner, name) for name in names] == [False, False, True]
    assert [may_send(other, name) for name in names] == [True, False, False]


def test_a_share_that_cannot_be_is_refused_with_its_cause(stack, owner, domain):
    path = f"/domains/{owner.domain}/shares"
    assert "holds" in refused(stack.admin.post(path, json={"account_id": owner.id}), 400, "invalid_request")
    assert "account_id" in refused(stack.admin.post(path, json={}), 400, "invalid_request")
    refused(stack.admin.post(f"/domains/no.{owner.domain}/shares", json={"account_id": owner.id}), 404, "not_found")
    refused(stack.admin.delete(f"{path}/{owner.id}"), 404, "not_found")
    assert "subdomains" in refused(owner.api.patch(f"/domains/{domain['id']}", json={}), 400, "invalid_request")


def test_the_command_shares_a_domain_with_its_subdomains_and_ends_the_share(account, owner):
    sendy, billing = Command.of(account), f"billing.{account.domain}"
    assert sendy.json("domains", "update", account.domain, "--subdomains")["subdomains"]
    share = sendy.json("shares", "add", account.domain, owner.id)
    assert sendy.json("shares", "add", account.domain.upper(), owner.id) == share
    for whose in ([], ["--domain", account.domain], ["--account", owner.id]):
        assert sendy.json("shares", "list", *whose) == [share]
    assert may_send(owner, billing)

    sendy("shares", "remove", account.domain, owner.id, "--yes")
    assert not may_send(owner, billing)
    assert not sendy.json("domains", "update", account.domain, "--no-subdomains", "--account", account.id)["subdomains"]
