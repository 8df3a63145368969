-- Under a new name, since an earlier release would take a stream's entry for a block on the whole account.
ALTER TABLE entries RENAME TO suppressions;
ALTER TABLE suppressions ADD stream text NOT NULL DEFAULT '',
    DROP CONSTRAINT entries_pkey, DROP CONSTRAINT entries_reason_check;
DROP INDEX entries_newest, entries_by_reason;
INSERT INTO suppressions (account_id, stream, address, id, reason, job_id, created_at)
SELECT account_id, stream, address, id, reason, job_id, created_at FROM stream_entries;
DROP TABLE stream_entries;

ALTER TABLE suppressions ADD PRIMARY KEY (address, account_id, stream), ADD CONSTRAINT possible_reason CHECK (
    reason = 'manual' OR CASE stream WHEN '' THEN reason IN ('hard_bounce', 'complaint') ELSE reason = 'unsubscribe' END);
CREATE INDEX suppressions_newest ON suppressions (account_id, id);
CREATE INDEX suppressions_by_stream ON suppressions (account_id, stream, id);
CREATE INDEX suppressions_by_reason ON suppressions (account_id, reason, id);
