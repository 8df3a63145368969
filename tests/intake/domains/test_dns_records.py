"""A record counts as found only if receivers could use it. Against a DNS server on loopback."""

import asyncio
import itertools
import re

import dkim
import pytest
from cryptography.fernet import Fernet
from hypothesis import given, settings
from hypothesis import strategies as st

from sendy_intake.domains import dkim as key_records
from sendy_intake.domains.flaws import Flaw
from sendy_intake.domains.records import Dns, new_proofs, records_of
from sendy_intake.domains.resolver import Answer

PROOFS = new_proofs(Fernet(Fernet.generate_key()))
KEY, OTHER_KEY = PROOFS.public_key, new_proofs(Fernet(Fernet.generate_key())).public_key
GOOD = f"v=DKIM1; k=rsa; p={KEY}"
NUMBERS = itertools.count()


class Zone:
    def __init__(self, server):
        self.server = server
        self.name = f"mail.zone{next(NUMBERS)}.example"
        self.domain = PROOFS._asdict() | {"name": self.name, "status": "pending"}
        self.places = {record.purpose: record.name for record in records_of(self.domain)}

    def publish(self, label, *texts):
        name = f"{label}.{self.name}"
        self.server.records[name] = [text.replace("ZONE", self.name) for text in texts]
        return name

    def check(self, purpose, *texts, provider="provider.ZONE"):
        self.server.records[self.places[purpose]] = [text.replace("ZONE", self.name) for text in texts]
        checker = Dns(self.server.address, provider and provider.replace("ZONE", self.name))
        return asyncio.run(checker.check(self.domain))[purpose]


@pytest.fixture
def zone(dns_server):
    return Zone(dns_server)


def short(value):
    return re.sub(r"[\w+/]{30,}", "…", str(value))[:60]  # keys and tokens differ from process to process


@pytest.mark.parametrize(
    ("purpose", "texts"),
    [
        ("dkim", [GOOD]),
        ("dkim", [f"p={KEY[:100]} {KEY[100:]};"]),
        ("dkim", [f"v = DKIM1 ;h=sha1 : sha256; s=email; t=s; n=a note; p = {KEY} ; "]),
        ("spf", ["v=spf1 include:provider.ZONE ~all", "google-site-verification=x"]),
        ("spf", ["V=SPF1  a mx/24 ip4:192.0.2.0/24 ip6:2001:db8::/32 exists:%{i}.ZONE +Include:Provider.ZONE. -all"]),
        ("spf", ["v=spf1 redirect=provider.ZONE"]),
        ("spf", ["v=spf1 include:provider.ZONE include:gone.ZONE -all"]),
        ("dmarc", ["v=DMARC1; p=none"]),
        ("dmarc", ["v=DMARC1;p=Reject;sp=quarantine;new=tag;", "something else"]),
        ("dmarc", ["v=DMARC1; rua=mailto:reports@example.com"]),
    ],
    ids=short,
)
def test_what_receivers_can_use_is_found(zone, purpose, texts):
    assert zone.check(purpose, *texts)[:2] == (True, "")


@pytest.mark.parametrize(
    ("listed", "why"),
    [
        ("ip4:192.0.2.0/25 ip4:192.0.2.128/25 ip6:2001:db8::/32", ""),
        ("include:flat.ZONE", ""),
        ("-include:flat.ZONE", "leaves out the provider"),
        ("ip4:192.0.2.0/24", "some of the provider's addresses, but not 2001:db8::/48"),
        ("ip4:198.51.100.0/24", "leaves out the provider"),
    ],
)
def test_a_flattened_spf_record_is_compared_with_the_providers_addresses(zone, listed, why):
    zone.publish("provider", "v=spf1 ip4:192.0.2.0/24 include:more.ZONE -all")
    zone.publish("more", "v=spf1 ip6:2001:db8::/48 -all")
    zone.publish("flat", "v=spf1 ip4:192.0.0.0/16 ip6:2001:db8::/48 -all")
    finding = zone.check("spf", f"v=spf1 {listed} ~all")
    assert finding.found == (not why) and why in finding.problem


@pytest.mark.parametrize(
    ("purpose", "texts", "why"),
    [
        ("ownership", [], "no TXT record at _sendy."),
        ("ownership", ["sendy-verification=old"], "'sendy-verification=old'"),
        ("dkim", [], "no TXT record"),
        ("dkim", [GOOD, GOOD[:255]], "2 TXT records"),
        ("dkim", [GOOD[:255]], "cut short"),
        ("dkim", [GOOD[1:]], "'=DKIM1' is not"),
        ("dkim", [f"v=DKIM2; k=ed25519; p={KEY}"], "version is 'DKIM2'"),
        ("dkim", [f"v=DKIM1; k=ed25519; p={KEY}"], "type is 'ed25519'"),
        ("dkim", [f"k=rsa; v=DKIM1; p={KEY}"], "first"),
        ("dkim", [f"h=sha1; p={KEY}"], "sha256"),
        ("dkim", [f"s=tlsrpt; p={KEY}"], "email"),
        ("dkim", [f"{GOOD}; p={KEY}"], "twice"),
        ("dkim", [f'"{GOOD}"'], "without quotes"),
        ("dkim", [f'{GOOD[:200]}" "{GOOD[200:]}'], "damaged"),
        ("dkim", [GOOD.replace(";", "\\;")], "version"),
        ("dkim", [GOOD.replace("p=", "p=\u00a0")], "\\xa0"),
        ("dkim", ["v=DKIM1; p="], "revoked"),
        ("dkim", ["v=DKIM1; k=rsa"], "no key"),
        ("dkim", [f"p={OTHER_KEY}"], "another key"),
        ("spf", ["google-site-verification=x"], "no SPF record"),
        ("spf", ["v=spf1 mx ~all"], "Add `include:provider."),
        ("spf", ["v=spf1 ~all include:provider.ZONE"], "leaves out"),
        ("spf", ["v=spf1 -include:provider.ZONE ~all"], "leaves out"),
        ("spf", ["v=spf1 redirect=provider.ZONE -all"], "leaves out"),
        ("spf", ["v=spf1 include:provider.ZONE ~all", "v=spf1 mx ~all"], "2 SPF records"),
        ("spf", ["v=spf1include:provider.ZONE ~all"], "and a space"),
        ("spf", ["v=spf1 include:provider.ZONE inclde:a.example ~all"], "'inclde:a.example' is not valid"),
        ("spf", ["v=spf1 include: provider.ZONE ~all"], "'include:' is not valid"),
        ("spf", ["v=spf1 include:provider.ZONE ip4:192.0.2.256 ~all"], "not valid"),
        ("spf", ["v=spf1 include:provider.ZONE \u2013all"], "not valid"),
        ("spf", ["v=spf1 include:gone.ZONE include:provider.ZONE ~all"], "no SPF record at gone."),
        ("spf", ["v=spf1 include:a..ZONE include:provider.ZONE ~all"], "no SPF record at a.."),
        ("spf", ["v=spf1 include:ZONE include:provider.ZONE ~all"], "10 DNS look-ups"),
        ("dmarc", [], "no DMARC record at _dmarc.mail."),
        ("dmarc", ["v=DMARC1; p=bogus"], "'bogus'"),
        ("dmarc", ["v=DMARC1; p=none; sp=no"], "`sp=`"),
        ("dmarc", ["v=DMARC1;"], "no policy"),
        ("dmarc", ["v=dmarc1; p=none"], "exactly"),
        ("dmarc", ["v=DMARC1 p=none"], "exactly"),
        ("dmarc", ["v=DMARC1; p=none", "v=DMARC1; p=reject"], "2 DMARC records"),
    ],
    ids=short,
)
def test_anything_else_is_not_found_and_the_problem_says_why(zone, purpose, texts, why):
    finding = zone.check(purpose, *texts)
    assert finding.found is False
    assert why in finding.problem


@pytest.mark.parametrize(
    ("purpose", "text"),
    [
        ("ownership", f"sendy-verification={PROOFS.token}"),
        ("dkim", GOOD),
        ("spf", "v=spf1 include:provider.ZONE -all"),
        ("dmarc", "v=DMARC1; p=reject"),
    ],
    ids=short,
)
def test_cnames_are_followed_and_named(zone, purpose, text):
    hop, end = f"hop.{zone.name}", f"end.{zone.name}"
    zone.server.aliases |= {zone.places[purpose]: hop, hop: end}
    assert f"a CNAME to {end}" in zone.check(purpose).problem
    zone.publish("end", text)
    assert zone.check(purpose).found
    zone.server.aliases[end] = hop
    assert zone.check(purpose).found is False


def test_spf_is_followed_through_includes_and_the_providers_own_look_ups_count(zone):
    zone.publish("ours", "v=spf1 include:provider.ZONE -all")
    zone.publish("provider", "v=spf1" + " a" * 8 + " -all")
    assert zone.check("spf", "v=spf1 include:ours.ZONE -all").found
    assert "look-ups" in zone.check("spf", "v=spf1 mx include:ours.ZONE -all").problem


def test_a_failure_of_dns_inside_spf_is_no_verdict(zone):
    zone.server.faults[f"down.{zone.name}"] = "servfail"
    assert zone.check("spf", "v=spf1 include:down.ZONE include:provider.ZONE -all").found is None


def test_with_no_provider_named_there_is_no_spf_value_to_copy_and_any_sender_will_do(zone):
    assert [record.value for record in records_of(zone.domain) if record.purpose == "spf"] == [""]
    assert zone.check("spf", "v=spf1 mx -all", provider=None).found
    assert "no server" in zone.check("spf", "v=spf1 -all", provider=None).problem


def test_a_subdomain_has_its_parents_dmarc_policy(zone):
    zone.server.records[f"_dmarc.{zone.name.removeprefix('mail.')}"] = ["v=DMARC1; p=reject"]
    assert zone.check("dmarc").found


@settings(max_examples=200)
@given(st.integers(0, 30) | st.integers(0, len(GOOD)), st.integers(0, 3), st.text(' ;="\\:kpv1', max_size=2))
def test_a_key_record_that_is_found_is_one_that_another_verifier_can_use(at, cut, added):
    text = GOOD[:at] + added + GOOD[at + cut :]
    try:
        key_records.check(Answer("here", [text]), KEY)
    except Flaw:
        return
    assert dkim.evaluate_pk(b"here", text.encode()) == dkim.evaluate_pk(b"here", GOOD.encode())
