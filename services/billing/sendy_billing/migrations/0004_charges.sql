DROP FUNCTION falls_low;
DROP TABLE reservations, low_levels, account_outbox, balances CASCADE;

-- `pending` until intake has it.
ALTER TABLE grants ADD pending boolean NOT NULL DEFAULT false;
CREATE INDEX grants_pending ON grants (id) WHERE pending;

DELETE FROM holds WHERE state <> 'charged';
ALTER TABLE holds RENAME TO charges;
ALTER INDEX holds_pkey RENAME TO charges_pkey;
ALTER TABLE charges DROP state, ADD day date;
CREATE INDEX charges_by_day ON charges (day, account_id) WHERE day IS NOT NULL;

-- The charges so far have no `day`, so a recount of a day leaves out this much of its usage.
ALTER TABLE daily_usage ADD undated bigint NOT NULL DEFAULT 0;
UPDATE daily_usage SET undated = accepted;
