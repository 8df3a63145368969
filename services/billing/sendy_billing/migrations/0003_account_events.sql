-- Serialised AccountEvents that Kafka does not have yet.
CREATE TABLE IF NOT EXISTS account_outbox (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    account_id uuid NOT NULL,
    events bytea[] NOT NULL
);

-- Not a column of `balances`, since release 0.1.0 has prepared statements that select all of those.
CREATE TABLE IF NOT EXISTS low_levels (
    account_id uuid PRIMARY KEY,
    low_at integer NOT NULL CHECK (low_at > 0)
);

-- Volatile, so that it sees a level which was set while the calling statement waited for the balance's lock.
CREATE OR REPLACE FUNCTION falls_low(account uuid, before bigint, after bigint) RETURNS boolean
    LANGUAGE plpgsql VOLATILE AS $$
BEGIN
    RETURN EXISTS (SELECT FROM low_levels WHERE account_id = account AND after < low_at AND low_at <= before);
END $$;
