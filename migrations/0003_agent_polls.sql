-- When an agent last asked about a group that waits for it. A hint for reviewers, and no evidence.
CREATE UNLOGGED TABLE agent_polls (
    group_id uuid PRIMARY KEY,
    time_ms bigint NOT NULL
);
CREATE INDEX ON agent_polls (time_ms);
