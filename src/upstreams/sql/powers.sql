-- What the role could do besides reading, as itself or as any role that it may become.
WITH roles AS MATERIALIZED (
    SELECT * FROM pg_roles WHERE pg_has_role(session_user, oid, 'MEMBER')
),
powers (role, power) AS (
    SELECT rolname, 'is a superuser' FROM roles WHERE rolsuper
    UNION ALL
    SELECT rolname, 'can create roles, databases or replication slots' FROM roles
    WHERE rolcreaterole OR rolcreatedb OR rolreplication
    UNION ALL
    SELECT session_user, 'is a member of ' || rolname FROM roles
    WHERE rolname IN (
        'pg_write_all_data', 'pg_execute_server_program', 'pg_write_server_files',
        'pg_read_server_files', 'pg_signal_backend', 'pg_signal_autovacuum_worker',
        'pg_checkpoint', 'pg_maintain', 'pg_create_subscription'
    )
    UNION ALL
    SELECT r.rolname, 'owns ' || pg_describe_object(d.classid, d.objid, 0)
    FROM roles r JOIN pg_shdepend d ON d.refobjid = r.oid AND d.deptype = 'o'
    WHERE d.dbid = (SELECT oid FROM pg_database WHERE datname = current_database())
    UNION ALL
    SELECT r.rolname, 'can change ' || c.oid::regclass
    FROM roles r, pg_class c
    -- Everyone may update pg_settings, which is only another way to say SET.
    WHERE c.oid <> 'pg_catalog.pg_settings'::regclass AND CASE
        WHEN c.relkind = 'S' THEN has_sequence_privilege(r.oid, c.oid, 'USAGE, UPDATE')
        WHEN c.relkind IN ('r', 'p', 'v', 'f') THEN
            has_table_privilege(r.oid, c.oid, 'DELETE, TRUNCATE, TRIGGER')
            OR has_any_column_privilege(r.oid, c.oid, 'INSERT, UPDATE')
    END
    UNION ALL
    SELECT r.rolname, 'can create objects in the schema ' || n.nspname
    FROM roles r, pg_namespace n
    WHERE n.nspname !~ '^pg_(toast_)?temp_' AND has_schema_privilege(r.oid, n.oid, 'CREATE')
    UNION ALL
    SELECT rolname, 'can create schemas' FROM roles
    WHERE has_database_privilege(oid, current_database(), 'CREATE')
    UNION ALL
    SELECT r.rolname, 'owns the database'
    FROM roles r JOIN pg_database d ON d.datdba = r.oid AND d.datname = current_database()
)
SELECT role || ' ' || power FROM powers
-- A superuser is a member of every role, which there is no use in listing.
WHERE NOT (SELECT rolsuper FROM pg_roles WHERE rolname = session_user)
    OR (role = session_user AND power = 'is a superuser')
LIMIT 3
