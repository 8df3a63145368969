-- Serialised AccountEvents that Kafka does not have yet.
CREATE TABLE IF NOT EXISTS account_outbox (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    account_id uuid NOT NULL,
    events bytea[] NOT NULL
);
