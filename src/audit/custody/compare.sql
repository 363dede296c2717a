-- The projections' rows that are not what a stretch of the log says: the table, and the row's key.
WITH trail AS (
    SELECT * FROM unnest($1::bigint[], $2::bigint[], $3::uuid[], $4::text[],
        $5::uuid[], $6::uuid[], $7::text[], $8::text[])
),
queue AS (
    SELECT * FROM unnest($9::uuid[], $10::uuid[], $11::bigint[], $12::text[],
        $13::text[], $14::text[], $15::uuid[], $16::uuid[])
),
executions AS (
    SELECT * FROM unnest($17::uuid[], $18::uuid[], $19::text[], $20::text[])
),
stored_executions AS (
    SELECT * FROM execution_state WHERE proposal = ANY ($9)
)
SELECT 'audit_trail', key::text
FROM (TABLE trail EXCEPT SELECT * FROM audit_trail WHERE index >= $21 AND index < $22) AS wrong (key)
UNION
SELECT 'review_queue', key::text
FROM (TABLE queue EXCEPT SELECT * FROM review_queue WHERE proposal = ANY ($9)) AS wrong (key)
UNION
SELECT 'review_queue', proposal::text
FROM review_queue WHERE position >= $21 AND position < $22 AND proposal <> ALL ($23::uuid[])
UNION
SELECT 'execution_state', key::text
FROM ((TABLE executions EXCEPT TABLE stored_executions)
    UNION (TABLE stored_executions EXCEPT TABLE executions)) AS wrong (key)
