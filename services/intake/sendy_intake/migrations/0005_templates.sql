-- New at each change to the account's templates, so that a replica can tell whether its copies are current.
ALTER TABLE accounts ADD IF NOT EXISTS templates_revision uuid;

CREATE TABLE IF NOT EXISTS templates (
    id uuid PRIMARY KEY,
    account_id uuid NOT NULL REFERENCES accounts,
    name text NOT NULL,
    version integer NOT NULL,  -- the newest
    created_at timestamptz NOT NULL DEFAULT now()
);
CREATE UNIQUE INDEX IF NOT EXISTS templates_by_name ON templates (account_id, lower(name));

CREATE TABLE IF NOT EXISTS template_versions (
    template_id uuid REFERENCES templates ON DELETE CASCADE,
    version integer,
    layout text NOT NULL,  -- a template's name, or empty. An old version's may have been deleted.
    sources jsonb NOT NULL,  -- by locale, then by part. The template's own are under the empty locale.
    size_bytes integer NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (template_id, version)
);
