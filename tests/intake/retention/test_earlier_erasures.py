"""What an earlier release left of an erased email goes after the upgrade."""

import shutil

import psycopg
import pytest
from pydantic import SecretStr

from sendy_common import migrations
from sendy_common.db.database import Database
from sendy_common.fields import new_id
from sendy_deploy import services
from sendy_intake.retention.erasure import finish_erasures
from sendy_intake.submissions import policy
from tests.support.queue import draft_of

FINGERPRINT = bytes(range(65))


def migrate_up_to_erased_emails(url, folder):
    earlier = shutil.copytree(services.revisions("intake"), folder)
    [first_new] = earlier.glob("*_erased_emails.py")
    for later in [path for path in earlier.glob("0*") if path.name[:4] >= first_new.name[:4]]:
        later.unlink()
    migrations.migrate(url, earlier)


@pytest.mark.anyio
async def test_the_upgrade_completes_an_earlier_erasure_and_its_key_still_matches(postgres, tmp_path):
    url, account_id = postgres.new_database(), new_id()
    migrate_up_to_erased_emails(url, tmp_path / "revisions")
    drafts = {recipient: draft_of(account_id, key=f"to/{recipient}") for recipient in ("", "bob@example.org")}
    with psycopg.connect(url) as intake:
        intake.execute("INSERT INTO balances (account_id) VALUES (%s)", [account_id])
        intake.execute("INSERT INTO accounts (id, name) VALUES (%s, '')", [account_id])
        for recipient, draft in drafts.items():
            intake.execute(
                """
                WITH keyed AS (
                    INSERT INTO submissions (id, account_id, key_space, key_sha256, fingerprint, job_ids)
                    VALUES (%(id)s, %(account)s, 'api', %(key)s, %(fingerprint)s, ARRAY[%(id)s::uuid])
                ), described AS (
                    INSERT INTO emails (id, job_ids, sender, domain, envelope_sender, subject, message_id,
                        idempotency_key, tags, request_id)
                    VALUES (%(id)s, ARRAY[%(id)s::uuid], 'Ada <a@b>', 'b', 'ada@b', '', '<ada@b>', '', '[]', '')
                )
                INSERT INTO jobs (id, email_id, account_id, recipient, recipient_key, size_bytes, next_attempt_at,
                    created_at, updated_at)
                VALUES (%(id)s, %(id)s, %(account)s, %(to)s, %(to)s, 1, now(), now(), now())
                """,
                {
                    "id": new_id(),
                    "account": account_id,
                    "key": draft.key_sha256,
                    "fingerprint": FINGERPRINT,
                    "to": recipient,
                },
            )

    migrations.migrate(url, services.revisions("intake"))
    async with Database(SecretStr(url)) as db:
        await finish_erasures(db)
        texts = await db.fetch("SELECT sender || envelope_sender || message_id AS text FROM emails ORDER BY id")
        erased, kept = await db.fetch("SELECT fingerprint, before_0_2 FROM submissions ORDER BY id")

    assert [bool(row["text"]) for row in texts] == [False, True]
    assert kept == {"fingerprint": FINGERPRINT, "before_0_2": True}
    assert erased["fingerprint"] != FINGERPRINT and policy.matches(erased["fingerprint"], FINGERPRINT, drafts[""])
