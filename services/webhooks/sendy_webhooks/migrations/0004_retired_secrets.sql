INSERT INTO retired_secrets (id, endpoint_id, sealed_secret, signs_until)
SELECT gen_random_uuid(), id, sealed_old_secret, old_secret_until FROM endpoints WHERE old_secret_until > now();
ALTER TABLE endpoints DROP sealed_old_secret, DROP old_secret_until;
