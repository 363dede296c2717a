-- Writes rows of the three projections.
WITH trail AS (
    INSERT INTO audit_trail
    SELECT unnest($1::bigint[]), unnest($2::bigint[]), unnest($3::uuid[]), unnest($4::text[]),
        unnest($5::uuid[]), unnest($6::uuid[]), unnest($7::text[]), unnest($8::text[])
),
queue AS (
    INSERT INTO review_queue
    SELECT unnest($9::uuid[]), unnest($10::uuid[]), unnest($11::bigint[]), unnest($12::text[]),
        unnest($13::text[]), unnest($14::text[]), unnest($15::uuid[]), unnest($16::uuid[])
    ON CONFLICT (proposal) DO UPDATE SET status = excluded.status
)
INSERT INTO execution_state
SELECT unnest($17::uuid[]), unnest($18::uuid[]), unnest($19::text[]), unnest($20::text[])
ON CONFLICT (proposal) DO UPDATE SET outcome = excluded.outcome, finding = excluded.finding
