//! SQL reads, as an agent makes them.

use serde_json::{Value, json};

use super::news_config;
use crate::{
    news_service::News,
    support::{agent::Agent, eventually, world::World},
};

async fn query(agent: &Agent, sql: &str) -> Value {
    agent.call("query", json!({"database": "news", "sql": sql, "purpose": "a test"})).await
}

#[tokio::test]
async fn a_query_is_logged_with_its_purpose_and_docs_and_answered_exactly() {
    let (news, checkout) = (News::start().await, tempfile::tempdir().unwrap());
    let world = World::start(&news_config(&news, checkout.path())).await;
    let (_, agent) = world.alice().await;
    let sql = "SELECT id, 9007199254740993, 0.10::numeric, ARRAY[1,2], interval '1 day', int4range(1,5) FROM resources WHERE id = 29";
    let cited = json!({"path": "docs/db_schema.md", "commit": "abc"});

    let answer = agent
        .call(
            "query",
            json!({"database": "news", "sql": sql, "purpose": "Which feed?", "docs": [cited]}),
        )
        .await;

    assert_eq!(answer["rows"], json!([[29, "9007199254740993", "0.10", [1, 2], "1 day", "[1,5)"]]));
    assert_eq!(
        (&answer["columns"][0]["name"], &answer["truncated"]),
        (&json!("id"), &json!(false))
    );
    let read =
        world.events().await.into_iter().find(|event| event.change.name() == "read").unwrap();
    let logged: Value =
        world.gateway().ledger.live_content(read.content_ref().unwrap()).await.unwrap();
    assert_eq!(
        (&logged["purpose"], &logged["arguments"]["sql"], &logged["docs"][0]),
        (&json!("Which feed?"), &json!(sql), &cited)
    );
    assert_eq!(
        logged["docs"][1]["commit"],
        agent.call("list_schemas", json!({})).await["projects"][0]["commit"]
    );
    let columns = agent.call("list_columns", json!({"database": "news"})).await["columns"].take();
    assert!(
        columns
            .as_array()
            .unwrap()
            .iter()
            .any(|it| it["table"] == "resources" && it["column"] == "url")
    );

    assert_eq!(
        agent.call("query", json!({"database": "news", "sql": "SELECT 1", "purpose": " "})).await["code"],
        "invalid_request"
    );
    assert_eq!(
        agent.call("query", json!({"database": "other", "sql": "SELECT 1", "purpose": "x"})).await
            ["code"],
        "not_found"
    );
    world.add_account("bob", &["read:elsewhere"]).await;
    let denied = world
        .agent("bob", "c")
        .await
        .reply("query", json!({"database": "news", "sql": "SELECT 1", "purpose": "x"}))
        .await;
    assert_eq!(denied.refusal(), (403, "insufficient_scope"));
}

#[tokio::test]
async fn no_query_changes_data_or_leaves_anything_behind() {
    let (news, checkout) = (News::start().await, tempfile::tempdir().unwrap());
    let world = World::start(&news_config(&news, checkout.path())).await;
    let (_, agent) = world.alice().await;

    for sql in [
        "SELECT 1; COMMIT; DELETE FROM resources",
        "WITH gone AS (DELETE FROM resources RETURNING id) SELECT * FROM gone",
    ] {
        assert_eq!(query(&agent, sql).await["code"], "query_refused", "{sql}");
    }
    assert!(
        query(&agent, "SELECT set_config('search_path', 'nowhere', false)").await["rows"]
            .is_array()
    );
    assert!(query(&agent, "SELECT pg_advisory_lock(1)::text").await["rows"].is_array());
    let flood = query(&agent, "SELECT generate_series(1, 1000000000)").await;
    assert_eq!(
        (flood["rows"].as_array().unwrap().len(), &flood["truncated"]),
        (1000, &json!(true))
    );

    assert_eq!(
        query(&agent, "SELECT id FROM resources WHERE id = 29").await["rows"],
        json!([[29]])
    );
    let reader = url::Url::parse(&news.installed.reader_url).unwrap().username().to_owned();
    let sessions = || {
        sqlx::query_scalar::<_, i64>("SELECT count(*) FROM pg_stat_activity WHERE usename = $1")
            .bind(&reader)
    };
    assert!(reader.ends_with("_reader"), "{}", news.installed.reader_url);
    eventually("no session is left, and so no lock", async || {
        sessions().fetch_one(&news.database.pool).await.unwrap() == 0
    })
    .await;
}

#[tokio::test]
async fn a_role_that_can_write_is_refused_with_advice() {
    let (news, checkout) = (News::start().await, tempfile::tempdir().unwrap());
    let config = news_config(&news, checkout.path())
        .replace(&news.installed.reader_url, &news.installed.owner_url);
    let world = World::start(&config).await;

    let refusal = query(&world.alice().await.1, "SELECT 1").await;

    assert_eq!(refusal["code"], "unsafe_role");
    assert!(refusal["message"].as_str().unwrap().contains("CREATE ROLE"), "{refusal}");
    assert!(world.cli(&["check"]).await.refused().contains("CREATE ROLE"));
}
