ALTER TABLE erased_jobs ADD IF NOT EXISTS keeps_recipient boolean NOT NULL DEFAULT false;

CREATE TABLE IF NOT EXISTS erasure_progress (done_before timestamptz NOT NULL);
INSERT INTO erasure_progress SELECT 'epoch' WHERE NOT EXISTS (SELECT FROM erasure_progress);
