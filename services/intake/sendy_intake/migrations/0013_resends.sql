ALTER TABLE emails ADD IF NOT EXISTS resend_of uuid;
-- Partial, so an ordinary send does not write to it.
CREATE INDEX IF NOT EXISTS emails_resent ON emails (resend_of) WHERE resend_of IS NOT NULL;

-- Not valid, which spares reading every key: the check only grows wider.
ALTER TABLE submissions DROP CONSTRAINT submissions_key_space_check,
    ADD CONSTRAINT submissions_key_space_check CHECK (key_space IN ('api', 'smtp', 'none', 'resend')) NOT VALID;

ALTER TABLE streams ADD IF NOT EXISTS paused boolean NOT NULL DEFAULT false;

ALTER TABLE stops DROP CONSTRAINT stops_reason_check,
    ADD CONSTRAINT stops_reason_check CHECK (reason IN ('purge', 'transfer', 'leak', 'cancel'));
