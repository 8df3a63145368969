-- Every change to an account's money locks its row here first.
CREATE TABLE balances (
    account_id uuid PRIMARY KEY,
    granted bigint NOT NULL DEFAULT 0,
    available bigint NOT NULL DEFAULT 0 CHECK (available >= 0),
    reserved bigint NOT NULL DEFAULT 0 CHECK (reserved >= 0),
    used bigint NOT NULL DEFAULT 0 CHECK (used >= 0),
    CONSTRAINT every_credit_is_somewhere CHECK (granted = available + reserved + used)
) WITH (fillfactor = 50);

CREATE TABLE grants (
    id uuid PRIMARY KEY,
    account_id uuid NOT NULL REFERENCES balances,
    amount integer NOT NULL CHECK (amount <> 0),
    reference text NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now(),
    UNIQUE (account_id, reference)
);

-- A cancelled id is kept, so that a Reserve which was held up on its way is refused.
CREATE TABLE reservations (
    submission_id uuid PRIMARY KEY,
    job_ids uuid[] NOT NULL,
    cancelled boolean NOT NULL DEFAULT false
);

CREATE TABLE holds (
    job_id uuid PRIMARY KEY,
    account_id uuid NOT NULL,
    state text NOT NULL DEFAULT 'held' CHECK (state IN ('held', 'charged', 'released')),
    created_at timestamptz NOT NULL DEFAULT now()
) WITH (autovacuum_vacuum_scale_factor = 0.02, autovacuum_vacuum_threshold = 50000);
CREATE INDEX holds_open ON holds (job_id) WHERE state = 'held';

CREATE TABLE daily_usage (
    account_id uuid,
    day date,
    accepted bigint NOT NULL CHECK (accepted > 0),
    PRIMARY KEY (account_id, day)
) WITH (fillfactor = 50);
