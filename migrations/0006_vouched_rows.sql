-- Rows that do not follow from the log carry a keyed hash, by which a server knows its own.

-- The first server to start signs the cursors that have none, and notes in the log that it did.
ALTER TABLE deliveries ADD mac bytea;

DELETE FROM agent_polls;
ALTER TABLE agent_polls ADD mac bytea;

-- It also covers the project's rows in docs_search. Without it there are none, until a server
-- makes them again.
ALTER TABLE docs_copies ADD mac bytea;
DELETE FROM docs_search;

-- The erasures that a restore undid and that have yet to be repeated, sealed.
CREATE TABLE undone_erasures (
    sealed text PRIMARY KEY
);
