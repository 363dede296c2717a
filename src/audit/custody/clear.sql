-- Deletes the projections' rows that a stretch of the log replaces, or has no place for.
WITH trail AS (
    DELETE FROM audit_trail WHERE index >= $21 AND index < $22
),
queue AS (
    DELETE FROM review_queue
    WHERE proposal = ANY ($9) OR (position >= $21 AND position < $22 AND proposal <> ALL ($23))
)
DELETE FROM execution_state WHERE proposal = ANY ($9)
