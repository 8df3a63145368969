"""An index in the order of the list for each filter on jobs, and what DNS checks found wrong."""

from alembic import op
from sqlalchemy import text

from sendy_common.fields import LOWEST_ID
from sendy_common.migrations import create_index_concurrently, drop_index_concurrently, run_sql_beside

revision = "0003"
down_revision = "0002"

_INDEX_STORED_TAGS = text(
    """
    WITH batch AS (
        SELECT id, job_ids, tags FROM emails WHERE id > CAST(:after AS uuid) ORDER BY id LIMIT 5000
    ), indexed AS (
        INSERT INTO email_tags (tag_key, last_job_id, account_id, email_id)
        SELECT key_of_tag(tag ->> 'name', tag ->> 'value'), last_job_id, account_id, batch.id
        FROM batch, LATERAL (
            SELECT account_id, max(id::text COLLATE "C")::uuid AS last_job_id
            FROM jobs WHERE id = ANY(job_ids) GROUP BY account_id, substring(uuid_send(id) FOR 6)
        ) runs, jsonb_array_elements(tags) tag
        WHERE tags <> '[]'
        ON CONFLICT DO NOTHING
    )
    SELECT max(id::text COLLATE "C") FROM batch
    """
)


def upgrade() -> None:
    run_sql_beside(__file__)
    # The trigger covers every job that is added from here on.
    with op.get_context().autocommit_block():
        after = LOWEST_ID
        while after:
            after = op.get_bind().scalar(_INDEX_STORED_TAGS, {"after": after})
    create_index_concurrently("email_tags_of_account", "email_tags (tag_key, account_id, last_job_id)")
    # Each on an expression of its own, so that it serves one search and tempts no other statement's plan.
    create_index_concurrently("jobs_by_state", "jobs (account_id, (status || ' ' || delivery_status), id)")
    create_index_concurrently("jobs_of_all_by_state", "jobs ((delivery_status || ' ' || status), id)")
    create_index_concurrently("jobs_to_recipient", "jobs (account_id, hashtext(recipient_key), id)")
    create_index_concurrently("jobs_out_of_step", "jobs (created_at, id) WHERE is_out_of_step(id, created_at)")
    for replaced in ("jobs_failed", "jobs_by_delivery", "emails_by_tag"):
        drop_index_concurrently(replaced)
