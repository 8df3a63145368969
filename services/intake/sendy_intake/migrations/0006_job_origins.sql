ALTER TABLE jobs ADD IF NOT EXISTS api_key_id uuid;  -- no reference, since a job outlives its key
