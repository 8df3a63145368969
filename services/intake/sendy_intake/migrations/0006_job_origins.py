"""The stream and the key that a job came by, as filters."""

from sendy_common.migrations import create_index_concurrently, run_sql_beside

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    run_sql_beside(__file__)
    create_index_concurrently("jobs_by_key", "jobs (api_key_id, id) WHERE api_key_id IS NOT NULL")
    # On expressions, so that they tempt no lease's plan away from `jobs_by_lane`.
    create_index_concurrently("jobs_by_stream", "jobs (account_id, (stream || ''), id)")
    create_index_concurrently("jobs_of_all_by_stream", "jobs ((stream || ''), id) WHERE stream <> 'default'")
