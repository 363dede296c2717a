use std::time::Duration;

use countersign::upstreams::sql::{Database, QueryLimits, SqlError};
use serde_json::{Value, json};
use sqlx::AssertSqlSafe;

use super::{PATIENCE, closed_port};
use crate::support::postgres::TestDatabase;

const LIMITS: QueryLimits = QueryLimits { timeout: PATIENCE, rows: 100, bytes: 10_000 };

const SCHEMA: &str = "
    CREATE TYPE mood AS ENUM ('calm');
    CREATE DOMAIN money_amount AS numeric;
    CREATE TABLE feeds (id serial PRIMARY KEY, title varchar(20), password text);
    COMMENT ON COLUMN feeds.title IS 'As shown';
    INSERT INTO feeds (title) VALUES ('one'), ('two');
    CREATE TABLE hidden (id int);
    CREATE FUNCTION wipe() RETURNS void SECURITY DEFINER LANGUAGE sql AS 'DELETE FROM feeds';
    CREATE FUNCTION stubborn() RETURNS void LANGUAGE plpgsql AS $$ BEGIN LOOP
        BEGIN PERFORM pg_sleep(600); EXCEPTION WHEN query_canceled THEN END;
    END LOOP; END $$;
    REVOKE CREATE ON SCHEMA public FROM PUBLIC;
    CREATE ROLE @reader LOGIN NOINHERIT;
    GRANT SELECT (id, title) ON feeds TO @reader;";

struct Service(TestDatabase);

impl Service {
    async fn create() -> Self {
        let service = Self(TestDatabase::create().await);
        service.run(SCHEMA).await;
        service
    }

    /// Runs as the superuser. `@` makes a role's name unique to this test.
    async fn run(&self, sql: &str) {
        let sql = sql.replace('@', &format!("{}_", self.0.name));
        sqlx::raw_sql(AssertSqlSafe(sql)).execute(&self.0.pool).await.unwrap();
    }

    fn reader(&self, limits: QueryLimits) -> Database {
        Database::new("news", &self.0.url_as(&format!("{}_reader", self.0.name)), limits).unwrap()
    }

    async fn count(&self, from: &str) -> i64 {
        let sql = AssertSqlSafe(format!("SELECT count(*) FROM {from}"));
        sqlx::query_scalar(sql).fetch_one(&self.0.pool).await.unwrap()
    }

    async fn wait_for_backends(&self, condition: &str, count: i64) {
        let name = &self.0.name;
        let from = format!("pg_stat_activity WHERE usename = '{name}_reader' AND {condition}");
        let waiting = async {
            while self.count(&from).await != count {
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
        };
        tokio::time::timeout(PATIENCE / 2, waiting).await.unwrap();
    }

    async fn assert_as_it_was(&self) {
        self.wait_for_backends("true", 0).await;
        assert_eq!(self.count("feeds").await, 2);
    }
}

#[tokio::test]
async fn values_come_back_exactly() {
    let service = Service::create().await;
    let document = r#"{"b":12345678901234567890123,"a":1.10,"c":"\u0000"}"#;
    let cases = [
        ("9007199254740991", "bigint", json!(9007199254740991_i64)),
        ("-9007199254740993", "bigint", json!("-9007199254740993")),
        ("1.10", "numeric", json!("1.10")),
        ("7::money_amount", "numeric", json!("7")),
        ("'NaN'::numeric", "numeric", json!("NaN")),
        ("0.1::float8 + 0.2", "double precision", json!(0.30000000000000004)),
        ("'{{1,NULL},{9007199254740993,2}}'::int8[]", "bigint[]", {
            json!([[1, null], ["9007199254740993", 2]])
        }),
        (&format!("'{document}'::json"), "json", document.parse::<Value>().unwrap()),
        ("interval '1 month 2 days 0.000001 s'", "interval", json!("1 mon 2 days 00:00:00.000001")),
        ("timestamptz '2020-01-02 03:04:05.000006+01'", "timestamp with time zone", {
            json!("2020-01-02T02:04:05.000006+00:00")
        }),
        ("'calm'::mood", "mood", json!("calm")),
        ("int4range(1, 5)", "int4range", json!("[1,5)")),
        ("'a:1'::tsvector", "tsvector", json!("'a':1")),
        ("'\\x00ff'::bytea", "bytea", json!("\\x00ff")),
        ("ROW(1, 2.50)", "record", json!({"f1": 1, "f2": "2.50"})),
        ("'é \"$$'", "text", json!("é \"$$")),
        ("NULL::bool", "boolean", json!(null)),
    ];
    let list: Vec<_> = cases.iter().map(|(sql, ..)| format!("{sql} AS same")).collect();
    let sql = format!("SELECT {}; -- every column has one name", list.join(", "));
    let found = service.reader(LIMITS).query(&sql).await.unwrap();
    for (place, (sql, r#type, value)) in cases.iter().enumerate() {
        let column = &found.columns[place];
        assert_eq!((&*column.name, &*column.r#type), ("same", *r#type), "{sql}");
        assert_eq!(found.rows[0][place].to_string(), value.to_string(), "{sql}");
    }
}

#[tokio::test]
async fn empty_results_plans_and_mistakes_are_explained() {
    let service = Service::create().await;
    let database = service.reader(LIMITS);
    let empty = json!(database.query("SELECT id FROM feeds WHERE false").await.unwrap());
    let columns = json!([{"name": "id", "type": "integer"}]);
    assert_eq!(empty, json!({"columns": columns, "rows": [], "truncated": false}));
    let plan = database.query("EXPLAIN SELECT id FROM feeds").await.unwrap();
    assert_eq!((&*plan.columns[0].name, plan.rows.len()), ("QUERY PLAN", 1));
    let rare = database.query("SELECT '{}'::int4multirange").await.unwrap_err().to_string();
    assert!(rare.ends_with("cast it with ::text"), "{rare}");
    let mistake = database.query("SELECT titel FROM feeds").await.unwrap_err().to_string();
    assert!(mistake.starts_with(r#"column "titel" does not exist (at character 8). Perhaps"#));
}

#[tokio::test]
async fn nothing_but_one_reading_statement_runs() {
    let service = Service::create().await;
    let database = service.reader(LIMITS);
    for (sql, cause) in [
        ("SELECT 1; COMMIT; DELETE FROM feeds", "multiple commands"),
        ("WITH gone AS (DELETE FROM feeds RETURNING id) SELECT * FROM gone", "read-only"),
        ("SELECT wipe()", "read-only"),
        ("SELECT set_config('transaction_read_only', 'off', true), wipe()", "read-write mode"),
        ("SELECT nextval('feeds_id_seq')", "permission denied"),
        ("SELECT * FROM hidden", "permission denied"),
        ("COPY feeds (id) TO STDOUT", "cannot open COPY"),
        ("COPY feeds (id) FROM STDIN", "cannot open COPY"),
        ("COMMIT", "cannot open COMMIT"),
        ("PREPARE kept AS SELECT 1", "cannot open PREPARE"),
        ("DO $$ BEGIN COMMIT; END $$", "cannot open DO"),
        ("SELECT $1::int", "no parameter"),
        ("SELECT 1\0", "NUL"),
        ("", "cannot open"),
    ] {
        let answer = database.query(sql).await;
        assert!(
            matches!(&answer, Err(SqlError::Refused(why)) if why.contains(cause)),
            "{sql}: {answer:?}"
        );
    }
    service.assert_as_it_was().await;
}

#[tokio::test]
async fn no_lock_or_setting_outlives_a_query() {
    let service = Service::create().await;
    let database = service.reader(LIMITS);
    let sql = "SELECT pg_advisory_lock(4711), set_config('search_path', 'elsewhere', false)";
    assert_eq!(database.query(sql).await.unwrap().rows[0][1], "elsewhere");
    assert_eq!(service.count("pg_locks WHERE locktype = 'advisory' AND objid = 4711").await, 0);
    assert_eq!(database.query("SELECT count(id) FROM feeds").await.unwrap().rows, [[2]]);
    service.assert_as_it_was().await;
}

#[tokio::test]
async fn oversized_results_are_cut_inside_postgres() {
    let service = Service::create().await;
    let database = service.reader(LIMITS);
    for (sql, rows, truncated) in [
        ("SELECT generate_series(1, 100)", 100, false),
        ("SELECT generate_series(1, 1000000000)", 100, true),
        ("SELECT repeat('x', 3000) FROM generate_series(1, 9)", 3, true),
        ("SELECT repeat('x', size) FROM (VALUES (1), (30000000), (1)) sizes (size)", 1, true),
    ] {
        let found = database.query(sql).await.unwrap();
        assert_eq!((found.rows.len(), found.truncated), (rows, truncated), "{sql}");
    }
    let error = database.query("SELECT repeat('x', 3000000)::int").await.unwrap_err();
    assert!(matches!(error, SqlError::Refused(why) if why.len() == 1000));
    service.assert_as_it_was().await;
}

#[tokio::test]
async fn a_query_cannot_lift_or_catch_its_time_out() {
    let service = Service::create().await;
    let database = service.reader(QueryLimits { timeout: Duration::from_millis(500), ..LIMITS });
    let lifting =
        database.query("SELECT set_config('statement_timeout', '0', false), pg_sleep(600)");
    let answers = tokio::join!(lifting, database.query("SELECT stubborn()"));
    assert_eq!(answers, (Err(SqlError::TimedOut), Err(SqlError::TimedOut)));
    service.assert_as_it_was().await;
}

#[tokio::test]
async fn a_query_ends_when_its_caller_leaves() {
    let service = Service::create().await;
    let database = service.reader(LIMITS);
    tokio::select! {
        answer = database.query("SELECT pg_advisory_lock(1), pg_sleep(600)") => panic!("{answer:?}"),
        () = service.wait_for_backends("wait_event = 'PgSleep'", 1) => {}
    }
    service.assert_as_it_was().await;
}

#[tokio::test]
async fn a_role_is_refused_as_soon_as_it_can_do_more_than_read() {
    let service = Service::create().await;
    let database = service.reader(LIMITS);
    service.run("CREATE ROLE @writer; GRANT DELETE ON feeds TO @writer").await;
    let granted =
        |what: &str| (format!("GRANT {what} TO @reader"), format!("REVOKE {what} FROM @reader"));
    let altered =
        |what: &str| (format!("ALTER ROLE @reader {what}"), format!("ALTER ROLE @reader NO{what}"));
    let owner = |role: &str| format!("ALTER FUNCTION wipe OWNER TO {role}");
    for ((give, take), power) in [
        (altered("SUPERUSER"), "reader is a superuser."),
        (altered("CREATEROLE"), "can create roles"),
        (granted("TRUNCATE ON feeds"), "reader can change feeds"),
        (granted("UPDATE (title) ON feeds"), "reader can change feeds"),
        (granted("USAGE ON feeds_id_seq"), "can change feeds_id_seq"),
        (granted("CREATE ON SCHEMA public"), "in the schema public"),
        (granted("@writer"), "writer can change feeds"),
        (granted("pg_write_all_data"), "member of pg_write_all_data"),
        (granted("pg_execute_server_program"), "member of pg_execute_server_program"),
        ((owner("@reader"), owner("CURRENT_USER")), "owns function wipe()"),
    ] {
        database.query("SELECT 1").await.unwrap();
        service.run(&give).await;
        let answer = database.query("SELECT 1").await;
        let Err(SqlError::UnsafeRole(why)) = answer else { panic!("{give}: {answer:?}") };
        assert!(why.contains(power) && why.contains("CREATE ROLE"), "{give}: {why}");
        service.run(&take).await;
    }
    service.run("ALTER ROLE @reader INHERIT; GRANT pg_read_all_data TO @reader").await;
    database.query("SELECT * FROM hidden").await.unwrap();
}

#[tokio::test]
async fn columns_are_those_that_the_role_can_read() {
    let service = Service::create().await;
    let expected = json!([
        {"schema": "public", "table": "feeds", "column": "id", "type": "integer",
            "nullable": false, "comment": null},
        {"schema": "public", "table": "feeds", "column": "title", "type": "character varying(20)",
            "nullable": true, "comment": "As shown"},
    ]);
    assert_eq!(json!(service.reader(LIMITS).columns().await.unwrap()), expected);
}

#[tokio::test]
async fn a_database_that_is_down_is_named_without_its_password() {
    let (url, _socket) = closed_port();
    let url = format!("postgres://ada:open-sesame@{}/news", url.authority());
    let answer = Database::new("news", &url, LIMITS).unwrap().query("SELECT 1").await;
    let Err(SqlError::Unavailable(why)) = answer else { panic!("{answer:?}") };
    assert!(why.starts_with("the database news is unavailable") && !why.contains("sesame"));
    assert!(Database::new("news", "mysql://localhost/news", LIMITS).is_err());
}
