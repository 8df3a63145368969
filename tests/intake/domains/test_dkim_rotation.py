"""Changing a domain's DKIM key, and bringing one's own."""

import base64

import pytest
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from tests.support.account import ok, refused, unique_address
from tests.support.command import Command
from tests.support.domains import pem, records_by_purpose
from tests.support.signatures import verifies
from tests.support.waiting import eventually

KEY = rsa.generate_private_key(65537, 2048)
PUBLIC = base64.b64encode(KEY.public_key().public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)).decode()


@pytest.fixture
def owner(stack):
    return stack.new_account(trusted=False)


def sent_by(account, provider):
    to = unique_address()
    account.send(to=to)
    return provider.wait_for(to).content


def own_record(account):
    """As its owner had published it before Sendy."""
    return {"name": f"mine._domainkey.{account.domain}", "value": f"v=DKIM1; p={PUBLIC}"}


def test_the_next_key_takes_over_once_it_is_found_and_queued_mail_goes_under_it(owner, dns_server, provider):
    domain = owner.prove_domain(dns_server)
    path, old = f"/domains/{domain['id']}", records_by_purpose(domain)["dkim"]
    new = records_by_purpose(ok(owner.api.post(f"{path}/dkim-keys")))["next_dkim"]
    assert records_by_purpose(ok(owner.api.post(f"{path}/dkim-keys")))["next_dkim"]["value"] == new["value"]

    dns_server.records[new["name"]] = [new["value"][:255]]
    assert "cut short" in records_by_purpose(ok(owner.api.post(f"{path}/verify")))["next_dkim"]["problem"]
    assert verifies(sent_by(owner, provider), [old])
    waiting = owner.job(owner.hold_a_job())

    dns_server.records[new["name"]] = [new["value"]]
    eventually(lambda: "next_dkim" not in records_by_purpose(ok(owner.api.get(path))))
    del dns_server.records[old["name"]]
    rotated = ok(owner.api.post(f"{path}/verify"))
    assert (rotated["status"], records_by_purpose(rotated)["dkim"]["value"]) == ("verified", new["value"])
    owner.update(paused=False)
    assert verifies(provider.wait_for(waiting["recipient"]).content, [new])


def test_a_domain_signs_with_the_key_that_it_was_added_with(owner, dns_server, provider):
    domain = owner.prove_domain(dns_server, dkim_selector="mine", dkim_private_key=pem(KEY))
    assert verifies(sent_by(owner, provider), [own_record(owner)])
    assert "PRIVATE" not in str(domain)


def test_the_command_brings_a_key_to_a_trusted_domain_or_discards_it(account, dns_server, provider, tmp_path):
    sendy, file, mine = Command.of(account), tmp_path / "key.pem", own_record(account)
    file.write_text(pem(KEY), encoding="utf-16")
    bring = ("--dkim-selector=mine", f"--dkim-key={file}")
    assert "next_dkim" in sendy("domains", "rotate-key", account.domain).stdout
    sendy("domains", "discard-key", account.domain, "--account", account.id)
    sendy("domains", "discard-key", account.domain, exits=5)
    assert "--dkim-key" in sendy("domains", "rotate-key", account.domain, bring[0], exits=2).stderr

    sendy("domains", "rotate-key", account.domain, *bring, "--account", account.id)
    dns_server.records[mine["name"]] = [mine["value"]]
    sendy("domains", "verify", account.domain, "--account", account.id)
    assert verifies(sent_by(account, provider), [mine])
    added = sendy.json("domains", "add", f"more.{account.domain}", "--subdomains", *bring)
    assert added["subdomains"] and records_by_purpose(added)["dkim"]["value"].endswith(PUBLIC)


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        pytest.param(pem(rsa.generate_private_key(65537, 1024)), "too short", id="short"),
        pytest.param(pem(ec.generate_private_key(ec.SECP256R1())), "not an RSA key", id="elliptic"),
        pytest.param(pem(KEY)[:900], "not a private key", id="cut"),
    ],
)
def test_a_bad_key_is_refused_and_is_neither_shown_nor_logged(stack, account, text, fault):
    [domain] = ok(account.api.get("/domains"))["data"]
    adding = {"name": f"more.{account.domain}", "dkim_selector": "mine", "dkim_private_key": text}
    messages = [
        refused(response, 400, "invalid_request")
        for response in (
            account.api.post("/domains", json=adding),
            stack.admin.post(f"/accounts/{account.id}/domains", json=adding),
            account.api.post(f"/domains/{domain['id']}/dkim-keys", json={"selector": "mine", "private_key": text}),
        )
    ]
    assert all(fault in message for message in messages)
    said = "".join(messages) + stack.log("intake") + stack.log("envoy")
    assert not [line for line in text.splitlines()[1:-1] if len(line) > 20 and line in said]
    assert ok(account.api.get("/domains"))["data"] == [domain]


def test_a_key_under_a_wrong_name_is_refused_and_not_replaced_by_a_new_one(owner):
    response = owner.api.post("/domains", json={"name": owner.domain, "selector": "mine", "private_key": pem(KEY)})
    assert "`dkim_selector`" in refused(response, 400, "invalid_request")
