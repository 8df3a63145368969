-- Apart from `entries`, where the first release would take each for a block on the whole account.
CREATE TABLE IF NOT EXISTS stream_entries (
    account_id uuid,
    stream text,
    address text,
    id uuid NOT NULL,
    reason text NOT NULL CHECK (reason IN ('unsubscribe', 'manual')),
    job_id uuid,
    created_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (address, account_id, stream)
);
CREATE INDEX IF NOT EXISTS stream_entries_newest ON stream_entries (account_id, id);
CREATE INDEX IF NOT EXISTS stream_entries_by_stream ON stream_entries (account_id, stream, id);
CREATE INDEX IF NOT EXISTS stream_entries_by_reason ON stream_entries (account_id, reason, id);
