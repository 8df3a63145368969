-- Not a column of `domains`, since release 0.1.0 has prepared statements that select all of those.
CREATE TABLE IF NOT EXISTS dns_problems (
    domain_id uuid PRIMARY KEY REFERENCES domains ON DELETE CASCADE,
    problems jsonb NOT NULL  -- by purpose, what the last check found wrong
);

-- Which emails have a tag, in the order of their jobs. A row stands for those of an email's jobs whose ids
-- were made in one millisecond, which is nearly always all of them.
CREATE TABLE IF NOT EXISTS email_tags (
    tag_key bigint,
    last_job_id uuid,
    account_id uuid NOT NULL,
    email_id uuid NOT NULL,
    PRIMARY KEY (tag_key, last_job_id)
);

CREATE OR REPLACE FUNCTION key_of_tag(name text, value text) RETURNS bigint LANGUAGE sql IMMUTABLE
    RETURN hashtextextended(name || ':' || value, 0);

-- Whether the time in a job's id is over a second from `created_at`, as after a slow submission or with a wrong clock.
CREATE OR REPLACE FUNCTION is_out_of_step(id uuid, created_at timestamptz) RETURNS boolean LANGUAGE sql IMMUTABLE
    RETURN abs(('x' || encode(uuid_send(id), 'hex'))::bit(48)::bigint
        - date_part('epoch', created_at - 'epoch') * 1000) > 990;

-- By trigger, so that the mail of a release which knows no `email_tags` is found too.
CREATE OR REPLACE FUNCTION add_email_tags() RETURNS trigger LANGUAGE plpgsql
    SET search_path FROM CURRENT SET enable_seqscan = off SET jit = off AS $$
BEGIN
    INSERT INTO email_tags (tag_key, last_job_id, account_id, email_id)
    SELECT key_of_tag(tag ->> 'name', tag ->> 'value'), last_job_id, account_id, email_id
    FROM (
        SELECT account_id, email_id, max(id::text COLLATE "C")::uuid AS last_job_id
        FROM added GROUP BY account_id, email_id, substring(uuid_send(id) FOR 6)
    ) runs, jsonb_array_elements((SELECT tags FROM emails WHERE emails.id = email_id)) tag
    ON CONFLICT DO NOTHING;
    RETURN NULL;
END $$;
CREATE OR REPLACE TRIGGER jobs_tagged AFTER INSERT ON jobs REFERENCING NEW TABLE AS added
    FOR EACH STATEMENT EXECUTE FUNCTION add_email_tags();

CREATE OR REPLACE FUNCTION erase_email_tags() RETURNS trigger LANGUAGE plpgsql
    SET search_path FROM CURRENT SET enable_seqscan = off SET jit = off AS $$
BEGIN
    DELETE FROM email_tags WHERE last_job_id = ANY(OLD.job_ids) AND tag_key = ANY(ARRAY(
        SELECT key_of_tag(tag ->> 'name', tag ->> 'value') FROM jsonb_array_elements(OLD.tags) tag));
    RETURN NULL;
END $$;
CREATE OR REPLACE TRIGGER tags_erased AFTER UPDATE OF tags ON emails FOR EACH ROW
    WHEN (NEW.tags = '[]' AND OLD.tags <> '[]') EXECUTE FUNCTION erase_email_tags();
