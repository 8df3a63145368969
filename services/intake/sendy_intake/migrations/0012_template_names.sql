-- The template's name when the email was sent. It is no reference, since an email outlives its template.
ALTER TABLE emails ADD IF NOT EXISTS template text NOT NULL DEFAULT '',
    ADD IF NOT EXISTS template_version integer NOT NULL DEFAULT 0;

ALTER TABLE streams ADD IF NOT EXISTS title text NOT NULL DEFAULT '';
