use std::time::Duration;

use axum::{
    extract::Request,
    http::{HeaderValue, StatusCode},
    middleware::{map_request, map_response},
    response::Response,
};
use countersign::{
    cli::demo::news,
    config::draft_flag::DraftFlag,
    upstreams::{
        contract::{self, Proof},
        description::{Description, Rules},
        http::{HttpSettings, HttpUpstream},
        secrets::Secrets,
    },
};
use serde_json::{Value, json};
use sqlx::PgPool;

use super::{News, TOKEN};

const CHECKSUM: &str = "x-draft-checksum";

fn description() -> Description {
    let checkout = tempfile::tempdir().unwrap();
    news::write_docs(checkout.path()).unwrap();
    let text = std::fs::read_to_string(checkout.path().join("docs/api/resources.yaml.md")).unwrap();
    let (databases, draft_flag) = (&[news::DATABASE.to_owned()], &DraftFlag::default());
    Description::parse(&text, &Rules { databases, reserved_headers: &[], draft_flag }).unwrap()
}

async fn check_with(
    news: &News,
    database: (&str, &PgPool),
    description: &Description,
    (action, params): (&str, Value),
) -> anyhow::Result<Vec<Proof>> {
    let service = HttpUpstream::new(HttpSettings {
        base_url: news.base_url.parse().unwrap(),
        headers: vec![("Authorization".into(), format!("Bearer {TOKEN}"))],
        timeout: Duration::from_secs(60),
        ca_file: None,
        secrets: Secrets::default(),
    })?;
    let databases = [(database.0.to_owned(), database.1.clone())];
    let (action, params) = (&description.actions[action], params.as_object().unwrap());
    contract::check(&service, &databases, description, action, params).await
}

/// The claim that failed and why, or nothing if all six passed.
async fn finding(news: &News, description: &Description, call: (&str, Value)) -> Option<String> {
    let proofs = check_with(news, ("news", &news.database.pool), description, call).await.unwrap();
    let (last, earlier) = proofs.split_last().unwrap();
    assert!(earlier.iter().all(|proof| proof.failure.is_none()));
    assert!(last.failure.is_some() || proofs.len() == 6);
    last.failure.as_ref().map(|failure| format!("{}: {failure}", last.claim))
}

fn create() -> (&'static str, Value) {
    ("create", json!({"name": "Zig news", "url": "https://zig.example/news.rss"}))
}

fn rename() -> (&'static str, Value) {
    ("update", json!({"id": 28, "name": "Renamed"}))
}

fn delete() -> (&'static str, Value) {
    ("delete", json!({"id": 29}))
}

async fn finding_when_requests(edit: fn(&mut Request)) -> String {
    let layer = map_request(move |mut request: Request| async move {
        edit(&mut request);
        request
    });
    let news = News::start_wrapped(|router| router.layer(layer)).await;
    finding(&news, &description(), delete()).await.unwrap()
}

async fn finding_when_answers(edit: fn(&mut Response)) -> String {
    let layer = map_response(move |mut answer: Response| async move {
        edit(&mut answer);
        answer
    });
    let news = News::start_wrapped(|router| router.layer(layer)).await;
    finding(&news, &description(), delete()).await.unwrap()
}

#[tokio::test]
async fn every_action_of_news_follows_the_contract() {
    let news = News::start().await;
    for call in [create(), rename(), delete()] {
        assert_eq!(finding(&news, &description(), call).await, None);
    }
    assert_eq!((news.feed(28).await.as_deref(), news.feed(29).await), (Some("Renamed"), None));
}

#[tokio::test]
async fn a_service_that_ignores_the_flag_is_found() {
    let found = finding_when_requests(|r| *r.uri_mut() = r.uri().path().parse().unwrap()).await;
    assert_eq!(found, "A draft changes no table: it removed rows from news.resources");
}

#[tokio::test]
async fn a_draft_without_its_marks_is_found() {
    let found = finding_when_answers(|answer| drop(answer.headers_mut().remove("x-draft"))).await;
    assert!(found.ends_with("the answer has no `X-Draft: 1`"), "{found}");
    let found = finding_when_answers(|answer| drop(answer.headers_mut().remove(CHECKSUM))).await;
    assert!(found.ends_with("the answer has no `x-draft-checksum`"), "{found}");
}

#[tokio::test]
async fn a_checksum_that_includes_the_time_is_found() {
    let found = finding_when_answers(|answer| {
        let now = HeaderValue::from(jiff::Timestamp::now().as_second());
        answer.headers_mut().insert(CHECKSUM, now);
    });
    assert!(found.await.starts_with("A second draft gives the same checksum: it gave"));
}

#[tokio::test]
async fn a_service_that_ignores_the_checksum_is_found() {
    let found = finding_when_requests(|request| drop(request.headers_mut().remove(CHECKSUM))).await;
    assert!(found.starts_with("A wrong checksum") && found.contains("removed rows"), "{found}");
}

#[tokio::test]
async fn another_status_for_a_wrong_checksum_is_found() {
    let found = finding_when_answers(|answer| {
        if answer.status() == StatusCode::PRECONDITION_FAILED {
            *answer.status_mut() = StatusCode::CONFLICT;
        }
    });
    assert!(found.await.contains("gets 412 and changes no table: it answered 409"));
}

#[tokio::test]
async fn a_call_that_changes_nothing_proves_nothing() {
    let news = News::start().await;
    let found = finding(&news, &description(), ("update", json!({"id": 29}))).await.unwrap();
    assert!(found.ends_with("it changed no table in the databases given"), "{found}");
    let found = finding(&news, &description(), ("delete", json!({"id": 9}))).await.unwrap();
    assert!(found.contains("it answered 404"), "{found}");
}

#[tokio::test]
async fn a_column_missing_from_writes_is_found() {
    let (news, mut description) = (News::start().await, description());
    description.writes.retain(|column| column != "news.resources.name");
    for call in [create(), rename()] {
        let found = finding(&news, &description, call).await.unwrap();
        assert!(found.ends_with("`writes` lists: it wrote news.resources.name"), "{found}");
    }
}

#[tokio::test]
async fn what_a_trigger_writes_elsewhere_is_found() {
    let news = News::start().await;
    news.execute(
        r#"CREATE SCHEMA side;
        CREATE TABLE side."Odd ""Log" (note json);
        CREATE TABLE side.counts (label text, total int);
        INSERT INTO side.counts VALUES ('same', 0), ('same', 0);
        CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER AS $$ BEGIN
            INSERT INTO side."Odd ""Log" VALUES (NULL);
            UPDATE side.counts SET total = total + 1;
            RETURN NULL;
        END $$;
        CREATE TRIGGER note AFTER DELETE ON resources EXECUTE FUNCTION note()"#,
    )
    .await;
    let found = finding(&news, &description(), delete()).await.unwrap();
    assert!(found.ends_with(r#"added rows to news.Odd "Log, wrote news.counts.total"#), "{found}");
}

#[tokio::test]
async fn nothing_is_sent_unless_every_table_can_be_seen() {
    let (news, description) = (News::start().await, description());
    let reader = PgPool::connect(&news.installed.reader_url).await.unwrap();
    let error = async |name| {
        format!(
            "{:#}",
            check_with(&news, (name, &reader), &description, delete()).await.unwrap_err()
        )
    };
    assert!(error("other").await.contains("the database news was not given"));
    news.execute("CREATE TABLE hidden (secret text)").await;
    assert!(error("news").await.contains("permission denied for table hidden"));
    assert!(news.feed(29).await.is_some());
}
