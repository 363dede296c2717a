-- What each full block of 1,024 events can be found by, sealed. Any row can be deleted, and is
-- then made again.
CREATE TABLE search_summaries (
    block bigint PRIMARY KEY,
    -- When either of these differs from live state, the summary is made again.
    unsettled bigint NOT NULL,
    master_key bigint NOT NULL,
    wrapped_key bytea NOT NULL,
    sealed bytea NOT NULL
);
ALTER TABLE search_summaries ALTER sealed SET STORAGE EXTERNAL;

-- A summary could confirm a guess at erased contents, so it goes in the same commit.
CREATE FUNCTION drop_summary() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM search_summaries WHERE block = OLD.index / 1024;
    RETURN NULL;
END
$$;

CREATE TRIGGER erase_summary AFTER DELETE ON contents
    FOR EACH ROW EXECUTE FUNCTION drop_summary();
