CREATE TABLE changes (
    number bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    time timestamptz NOT NULL DEFAULT clock_timestamp(),
    removed boolean NOT NULL,
    entry jsonb NOT NULL
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 2000, vacuum_truncate = false);

CREATE FUNCTION note_change() RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
    INSERT INTO changes (removed, entry)
    VALUES (TG_OP = 'DELETE', CASE TG_OP WHEN 'DELETE' THEN to_jsonb(OLD) ELSE to_jsonb(NEW) END);
    RETURN NULL;
END $$;

CREATE TRIGGER changed AFTER INSERT OR DELETE ON suppressions FOR EACH ROW EXECUTE FUNCTION note_change();
CREATE TRIGGER worsened AFTER UPDATE ON suppressions FOR EACH ROW WHEN (OLD.reason <> NEW.reason)
    EXECUTE FUNCTION note_change();
CREATE TRIGGER changed AFTER INSERT OR DELETE ON blocks FOR EACH ROW EXECUTE FUNCTION note_change();
