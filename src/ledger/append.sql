-- One batch as one statement. Nothing is written unless the log ends where the writer thinks
-- ($21 events, the last with leaf hash $22) and the two clocks agree.
WITH turn AS MATERIALIZED (
    SELECT pg_advisory_xact_lock(7410)
),
clocks AS MATERIALIZED (
    SELECT abs(extract(epoch FROM statement_timestamp()) * 1000 - $23::bigint) <= $24::bigint AS agree
),
allowed AS MATERIALIZED (
    SELECT FROM turn, clocks
    WHERE agree
      AND NOT EXISTS (SELECT FROM events WHERE index = $21::bigint)
      AND ($21 = 0 OR EXISTS (
          SELECT FROM events WHERE index = $21 - 1 AND sha256('\x00'::bytea || entry) = $22::bytea))
),
new_events AS (
    INSERT INTO events
    SELECT $21 + position - 1, entry
    FROM allowed, unnest($25::bytea[]) WITH ORDINALITY AS batch (entry, position)
),
new_contents AS (
    INSERT INTO contents
    SELECT batch.* FROM allowed, unnest($26::bigint[], $27::bytea[], $28::bytea[]) AS batch
),
erased AS (
    DELETE FROM contents USING allowed WHERE index = ANY ($29::bigint[])
),
