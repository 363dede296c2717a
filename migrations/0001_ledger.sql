-- The log. An entry is the exact bytes that were signed, and then the signature.
-- The primary key is the compare-and-swap: two writers cannot both append at one index.
CREATE TABLE events (
    index bigint PRIMARY KEY CHECK (index >= 0),
    entry bytea NOT NULL
);

CREATE FUNCTION refuse_change() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE EXCEPTION 'the log is append-only: % on events is refused', TG_OP;
END
$$;

CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON events
    FOR EACH STATEMENT EXECUTE FUNCTION refuse_change();

-- An event's contents, under a key of their own that the master key wraps.
-- Deleting the row destroys key and salt.
CREATE TABLE contents (
    index bigint PRIMARY KEY,
    wrapped_key bytea NOT NULL,
    sealed bytea NOT NULL
);

-- Live state at some size, sealed. It only shortens start-up, and can be deleted.
CREATE TABLE snapshots (
    size bigint PRIMARY KEY,
    wrapped_key bytea NOT NULL,
    sealed bytea NOT NULL
);

-- Ciphertext does not compress.
ALTER TABLE contents ALTER sealed SET STORAGE EXTERNAL;
ALTER TABLE snapshots ALTER sealed SET STORAGE EXTERNAL;

-- The three projections. Their rows only find things.

CREATE TABLE audit_trail (
    index bigint PRIMARY KEY,
    time_ms bigint NOT NULL,
    stream uuid NOT NULL,
    kind text NOT NULL,
    person uuid,
    client uuid,
    upstream text,
    action text
);
CREATE INDEX ON audit_trail (stream);
-- Everything that reads contents in bulk asks for erasures, and they are few.
CREATE INDEX ON audit_trail (stream) WHERE kind = 'erased';

CREATE TABLE review_queue (
    proposal uuid PRIMARY KEY,
    group_id uuid NOT NULL,
    position bigint NOT NULL,
    status text COLLATE "C" NOT NULL,
    upstream text COLLATE "C" NOT NULL,
    action text COLLATE "C" NOT NULL,
    requester uuid NOT NULL,
    client uuid
) WITH (autovacuum_vacuum_scale_factor = 0.02);
CREATE INDEX ON review_queue (position);
CREATE INDEX ON review_queue (status, position);
CREATE INDEX ON review_queue (action, position);
CREATE INDEX ON review_queue (requester, position);

CREATE TABLE execution_state (
    proposal uuid PRIMARY KEY,
    attempt uuid,
    outcome text,
    finding text
) WITH (fillfactor = 70);
