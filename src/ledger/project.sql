-- Writes the three projections if `allowed` has a row. It continues a WITH clause.
trail AS (
    INSERT INTO audit_trail
    SELECT batch.* FROM allowed, unnest($1::bigint[], $2::bigint[], $3::uuid[], $4::text[],
        $5::uuid[], $6::uuid[], $7::text[], $8::text[]) AS batch
),
queue AS (
    INSERT INTO review_queue
    SELECT batch.* FROM allowed, unnest($9::uuid[], $10::uuid[], $11::bigint[], $12::text[],
        $13::text[], $14::text[], $15::uuid[], $16::uuid[]) AS batch
    ON CONFLICT (proposal) DO UPDATE SET status = excluded.status
),
executions AS (
    INSERT INTO execution_state
    SELECT batch.* FROM allowed, unnest($17::uuid[], $18::uuid[], $19::text[], $20::text[]) AS batch
    ON CONFLICT (proposal) DO UPDATE SET outcome = excluded.outcome, finding = excluded.finding
)
