-- The log is the outbox. A row says how far one receiver has got in it, and holds no message.
CREATE TABLE deliveries (
    receiver text PRIMARY KEY,
    -- It has had everything that the events before this index call for...
    next_index bigint NOT NULL,
    -- ...and every reminder that was due by this time.
    reminded_ms bigint NOT NULL,
    delivered_ms bigint,
    -- Failed attempts in a row.
    attempts integer NOT NULL DEFAULT 0,
    retry_ms bigint,
    problem text,
    -- For a witness, the newest checkpoint that it cosigned.
    cosigned text
) WITH (fillfactor = 10);
