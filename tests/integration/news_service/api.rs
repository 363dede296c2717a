use countersign::cli::demo::news;
use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};
use sqlx::PgPool;

use super::{News, TOKEN};
use crate::support::postgres::TestDatabase;

fn request(news: &News, method: Method, target: &str) -> RequestBuilder {
    let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
    client.request(method, format!("{}/api/resources{target}", news.base_url))
}

async fn status(request: RequestBuilder) -> u16 {
    request.bearer_auth(TOKEN).send().await.unwrap().status().as_u16()
}

async fn draft_checksum(request: RequestBuilder) -> String {
    let answer = request.bearer_auth(TOKEN).send().await.unwrap();
    answer.headers()["x-draft-checksum"].to_str().unwrap().to_owned()
}

#[tokio::test]
async fn a_draft_answers_as_the_real_call_does() {
    let news = News::start().await;
    let delete = async |target| -> Value {
        let answer = request(&news, Method::DELETE, target).bearer_auth(TOKEN).send().await;
        answer.unwrap().json().await.unwrap()
    };
    let draft = delete("/29?draft=1").await;
    assert_eq!(draft["before"]["name"], "MiniMax news");
    assert_eq!(news.feed(29).await.unwrap(), "MiniMax news");
    assert_eq!(delete("/29?draft=0").await, draft);
    assert_eq!(news.feed(29).await, None);
}

#[tokio::test]
async fn a_record_that_moved_after_its_draft_gets_412() {
    let news = News::start().await;
    let checksum = draft_checksum(request(&news, Method::DELETE, "/29?draft=1")).await;
    let real = || request(&news, Method::DELETE, "/29").header("x-draft-checksum", &checksum);
    news.execute("UPDATE resources SET interval_minutes = 5 WHERE id = 29").await;
    assert_eq!(status(real()).await, 412);
    assert!(news.feed(29).await.is_some());
    news.execute("DELETE FROM resources WHERE id = 29").await;
    assert_eq!(status(real()).await, 412);
}

#[tokio::test]
async fn of_racing_calls_with_one_checksum_only_one_applies() {
    let news = News::start().await;
    let rename = |target, n: u8| {
        request(&news, Method::PATCH, target).json(&json!({"name": format!("Name {n}")}))
    };
    let checksum = draft_checksum(rename("/29?draft=1", 0)).await;
    let calls = (0..6).map(|n| status(rename("/29", n).header("x-draft-checksum", &checksum)));
    let mut statuses = futures::future::join_all(calls).await;
    statuses.sort_unstable();
    assert_eq!(statuses, [200, 412, 412, 412, 412, 412]);
}

#[tokio::test]
async fn bad_requests_are_refused() {
    let news = News::start().await;
    let stranger = request(&news, Method::DELETE, "/29").bearer_auth("guess").send().await;
    assert_eq!(stranger.unwrap().status(), 401);
    for (target, expected) in [("/29?draft=true", 400), ("/29?draft=1&draft=0", 400), ("/9", 404)] {
        assert_eq!(status(request(&news, Method::DELETE, target)).await, expected, "{target}");
    }
    for (body, expected) in [
        (json!({"name": "Again", "url": "https://minimax.example/news.rss"}), 409),
        (json!({"name": "Plain", "url": "http://plain.example/"}), 422),
        (json!({"name": "a\0b", "url": "https://nul.example/"}), 422),
        (json!({"name": "No address"}), 422),
    ] {
        let create = request(&news, Method::POST, "?draft=1").json(&body);
        assert_eq!(status(create).await, expected, "{body}");
    }
    assert!(news.feed(29).await.is_some());
}

#[tokio::test]
async fn installing_again_keeps_the_data_and_the_reader_can_only_read() {
    let admin = TestDatabase::create().await;
    let name = format!("{}_news", admin.name);
    let installed = news::install(&admin.url, &name).await.unwrap();
    let owner = PgPool::connect(&installed.owner_url).await.unwrap();
    sqlx::query("DELETE FROM resources WHERE id = 29").execute(&owner).await.unwrap();

    let installed = news::install(&admin.url, &name).await.unwrap();
    let reader = PgPool::connect(&installed.reader_url).await.unwrap();
    let ids = sqlx::query_scalar("SELECT id FROM resources ORDER BY id").fetch_all(&reader);
    let ids: Vec<i64> = ids.await.unwrap();
    assert_eq!(ids, [24, 25, 26, 27, 28, 30, 31]);
    for write in ["DELETE FROM resources", "CREATE TABLE t ()", "CREATE TEMP TABLE t ()"] {
        let refusal = sqlx::query(write).execute(&reader).await.unwrap_err();
        assert!(refusal.to_string().contains("permission denied"), "{write}: {refusal}");
    }
    assert!(news::install(&admin.url, "news\"; --").await.is_err());
}
