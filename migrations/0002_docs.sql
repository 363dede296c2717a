-- Each project's docs, sealed, for a server that starts while their source is unreachable.
-- A new commit here also tells the other replicas to fetch.
CREATE TABLE docs_copies (
    repository text PRIMARY KEY,
    commit text NOT NULL,
    sealed text NOT NULL
);

-- Only finds pages. What an agent reads comes from the server's own copy.
CREATE TABLE docs_search (
    repository text NOT NULL,
    path text NOT NULL,
    words tsvector NOT NULL,
    PRIMARY KEY (repository, path)
);
CREATE INDEX ON docs_search USING gin (words);
