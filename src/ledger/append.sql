-- One batch as one statement. Nothing is written unless the log ends where the writer thinks
-- ($1 events, the last with leaf hash $2) and Postgres's clock is between $3 and $4.
WITH found AS MATERIALIZED (
    SELECT date_part('epoch', statement_timestamp()) BETWEEN $3::bigint AND $4::bigint AS clocks_agree,
        coalesce(
            (SELECT sha256('\x00'::bytea || entry) = $2::bytea
             FROM events WHERE index <= $1::bigint ORDER BY index DESC LIMIT 1),
            $1 = 0
        ) AS is_head,
        pg_advisory_xact_lock(7410)
),
new_events AS (
    INSERT INTO events
    SELECT generate_series($1, $1 + cardinality($5::bytea[]) - 1), unnest($5)
    FROM found WHERE is_head AND clocks_agree
),
new_contents AS (
    INSERT INTO contents
    SELECT unnest($6::bigint[]), unnest($7::bytea[]), unnest($8::bytea[])
    FROM found WHERE is_head AND clocks_agree
)
