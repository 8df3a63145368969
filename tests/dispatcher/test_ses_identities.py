"""Which of the keys that SES already has Sendy replaces."""

import asyncio

import pytest
from cryptography.hazmat.primitives.asymmetric import rsa

from sendy.intake.v1.internal_pb2 import LeasedJob
from sendy_dispatcher import dkim
from sendy_dispatcher.providers import ses_identities
from sendy_dispatcher.providers.settings import ProviderSettings, make_provider
from tests.support.amazon import Amazon

KEY = dkim.Key("example.com", "new", rsa.generate_private_key(65537, 1024), previous_selector="old")


@pytest.mark.parametrize(
    ("option", "key", "theirs", "verified", "ends_with", "problem"),
    [
        ("", KEY, "theirs", True, "theirs", ""),
        ("", KEY, "theirs", False, "theirs", "`replace_dkim=true`"),
        ("?replace_dkim=true", KEY, "theirs", True, "new", ""),
        ("", KEY, "old", True, "new", ""),
        ("", KEY, "sendy-0123abcd", True, "new", ""),
        ("", KEY._replace(selector="my_key"), "old", True, "old", "takes only a selector"),
    ],
)
def test_a_key_from_elsewhere_is_replaced_only_if_asked(option, key, theirs, verified, ends_with, problem, monkeypatch):
    async def register():
        settings, job = ProviderSettings(providers=f"ses://eu-west-1{option}"), LeasedJob(domain_id="f")
        ses = make_provider(settings.provider_urls[0], settings)
        await ses._identities.before_send(job, key)
        said = await ses._identities._by_domain[key.domain].task
        await ses.close()
        return said

    monkeypatch.setattr(ses_identities, "CALL_GAP_SECONDS", 0)
    with Amazon() as amazon:
        aws = {"AWS_ENDPOINT_URL": amazon.url, "AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "test"}
        for name, value in (aws | {"AWS_EC2_METADATA_DISABLED": "true"}).items():
            monkeypatch.setenv(name, value)
        amazon.identities[key.domain] = {"DomainSigningSelector": theirs}
        amazon.failed = set() if verified else {key.domain}
        said = asyncio.run(register())

    assert amazon.identities[key.domain]["DomainSigningSelector"] == ends_with
    assert problem in said and bool(said) == bool(problem)
