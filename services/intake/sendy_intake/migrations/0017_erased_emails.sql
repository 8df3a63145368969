CREATE TABLE IF NOT EXISTS erased_emails (
    email_id uuid PRIMARY KEY,
    erased_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    -- `begun` until the copies in events are erased too, and then `waiting` until the email's last job has ended.
    stage text NOT NULL DEFAULT 'begun' CHECK (stage IN ('begun', 'waiting', 'done'))
);
CREATE INDEX IF NOT EXISTS erased_emails_in_order ON erased_emails (erased_at, email_id);
CREATE INDEX IF NOT EXISTS erased_emails_unfinished ON erased_emails (email_id) WHERE stage <> 'done';

-- Earlier releases erased less, so intake goes over those emails again. It could not find their fingerprints, since
-- the keys are gone.
INSERT INTO erased_emails (email_id) SELECT DISTINCT email_id FROM jobs WHERE recipient_key = '' ON CONFLICT DO NOTHING;
UPDATE submissions SET fingerprint = sha256(key_sha256 || fingerprint)
WHERE length(fingerprint) > 32 AND EXISTS (SELECT FROM erased_emails)
    AND EXISTS (SELECT FROM jobs WHERE jobs.id = ANY(job_ids) AND recipient_key = '');

-- Whether its stream was `viewable` when it was sent. What can be read today stays readable.
ALTER TABLE emails ADD IF NOT EXISTS viewable boolean NOT NULL DEFAULT false;
UPDATE emails SET viewable = true FROM bodies, jobs, streams
WHERE bodies.email_id = emails.id AND jobs.id = emails.job_ids[1]
    AND (streams.account_id, streams.name) = (jobs.account_id, jobs.stream) AND streams.viewable;

-- Those releases ignored `expires_in`, so their fingerprints lack it.
ALTER TABLE submissions ADD IF NOT EXISTS before_0_2 boolean NOT NULL DEFAULT true;
ALTER TABLE submissions ALTER before_0_2 SET DEFAULT false;
