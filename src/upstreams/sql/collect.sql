-- Runs the query and applies the caps inside Postgres, so that no oversized row or error message
-- ever reaches us. A DO block has no parameters or result, so settings stand in for them.
DO $$
DECLARE
    rows_max bigint := current_setting('countersign.rows_max');
    bytes_left bigint := current_setting('countersign.bytes_max');
    found_row record;
    encoded text;
    kept text[] := '{}';
    truncated boolean := false;
    hint text;
BEGIN
    FOR found_row IN EXECUTE current_setting('countersign.query') LOOP
        truncated := cardinality(kept) >= rows_max;
        EXIT WHEN truncated;
        encoded := to_json(found_row);
        bytes_left := bytes_left - octet_length(encoded);
        truncated := bytes_left < 0;
        EXIT WHEN truncated;
        kept := array_append(kept, encoded);
    END LOOP;
    PERFORM set_config('countersign.rows', '[' || array_to_string(kept, ',') || ']', true),
        set_config('countersign.truncated', truncated::text, true);
EXCEPTION WHEN OTHERS THEN
    GET STACKED DIAGNOSTICS hint = PG_EXCEPTION_HINT;
    RAISE USING ERRCODE = SQLSTATE, MESSAGE = left(SQLERRM, 1000), HINT = left(hint, 1000);
END
$$
