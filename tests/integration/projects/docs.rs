//! Finding things in the docs, and following pushes.

use std::{fs, path::Path};

use hmac::{Hmac, KeyInit, Mac};
use serde_json::{Value, json};

use super::news_config;
use crate::{
    news_service::News,
    support::{
        Reply,
        agent::Agent,
        eventually, http,
        quota::{DESCRIPTION, Quota},
        world::{World, free_address, run},
    },
};

fn paths(list: &Value) -> Vec<&str> {
    list.as_array().unwrap().iter().map(|item| item["path"].as_str().unwrap()).collect()
}

#[tokio::test]
async fn an_agent_finds_the_data_and_the_api_within_its_scopes() {
    let (news, quota, checkout) =
        (News::start().await, Quota::start().await, tempfile::tempdir().unwrap());
    let config = news_config(&news, checkout.path()) + &quota.config("").replace("projects:\n", "");
    let world = World::start(&config).await;
    let (_, agent) = world.alice().await;

    let projects = agent.call("list_schemas", json!({})).await["projects"].take();
    assert_eq!(
        projects[0]["text"],
        fs::read_to_string(checkout.path().join("docs/db_schema.md")).unwrap()
    );
    assert_eq!(
        (&projects[0]["databases"], &projects[1]["apis"]),
        (&json!(["news"]), &json!(["quota"]))
    );
    let page = agent
        .call("read_doc", json!({"repository": "acme/news", "path": projects[0]["pages"][0]}))
        .await;
    assert_eq!(page["commit"], projects[0]["commit"]);
    assert!(page["text"].as_str().unwrap().contains("resources"));
    for target in ["news.resources", "news.resources.url", "resources"] {
        assert_eq!(
            paths(&agent.call("find_api", json!({"writes": target})).await["apis"]),
            ["docs/api/resources.yaml.md"]
        );
    }
    assert_eq!(agent.call("find_api", json!({"writes": "news.resource"})).await["apis"], json!([]));
    let search = async |agent: &Agent, words: &str| {
        agent.call("search_docs", json!({"words": words})).await["results"].take()
    };
    assert_eq!(
        paths(&search(&agent, "please stop watching some feeds").await)[0],
        "docs/api/resources.yaml.md"
    );
    assert_eq!(search(&agent, "'; zebra:* & !\u{0}").await, json!([]));
    let outside = json!({"repository": "acme/news", "path": "../../etc/passwd"});
    assert_eq!(agent.call("read_doc", outside).await["code"], "not_found");

    world.add_account("bob", &["read:acme/quota"]).await;
    let bob = world.agent("bob", "script").await;
    assert_eq!(bob.call("list_schemas", json!({})).await["projects"].as_array().unwrap().len(), 1);
    assert_eq!(search(&bob, "feeds").await, json!([]));
    assert_eq!(
        bob.call("read_doc", json!({"repository": "acme/news", "path": "docs/db_schema.md"})).await
            ["code"],
        "not_found"
    );
}

async fn commit(checkout: &Path) -> String {
    let script = "git init -q && git add -A && git -c user.name=t -c user.email=t@example.com commit -qm docs && git rev-parse HEAD";
    run(tokio::process::Command::new("sh").args(["-c", script]).current_dir(checkout), "")
        .await
        .ok()
}

async fn push_hook(world: &World, secret: &str) -> u16 {
    let payload = json!({"repository": {"full_name": "acme/quota"}}).to_string();
    let mac =
        Hmac::<sha2::Sha256>::new_from_slice(secret.as_bytes()).unwrap().chain_update(&payload);
    let signature = format!("sha256={}", hex::encode(mac.finalize().into_bytes()));
    let request = http().post(format!("{}/api/v1/webhooks/github", world.url));
    Reply::to(request.header("x-hub-signature-256", signature).body(payload)).await.status
}

async fn description(agent: &Agent) -> Value {
    agent
        .call("read_doc", json!({"repository": "acme/quota", "path": "docs/api/quota.yaml.md"}))
        .await
}

fn from_git(quota: &Quota) -> String {
    quota.config("poll: 1h\nwebhook_secret: hook secret").replace("docs: /", "docs: file:///")
}

#[tokio::test]
async fn a_signed_push_refreshes_the_docs_on_every_replica() {
    let quota = Quota::start().await;
    let first = commit(quota.docs.path()).await;
    let mut world = World::start(&from_git(&quota)).await;
    let address = free_address();
    let second_replica = world.replica(address).await;
    let (alice, agent) = world.alice().await;
    eventually("the docs are there", async || {
        description(&agent.at(address)).await["commit"] == first
    })
    .await;
    let proposal = agent.set_quota("work", 1).await;
    quota.describe("quota", &format!("{DESCRIPTION}\nNew advice."));
    let second = commit(quota.docs.path()).await;

    assert_eq!(push_hook(&world, "a guess").await, 401);
    assert_eq!(description(&agent).await["commit"], first);
    assert_eq!(push_hook(&world, "hook secret").await, 202);
    for agent in [agent.clone(), agent.at(address)] {
        eventually("the push shows", async || description(&agent).await["commit"] == second).await;
    }
    assert_eq!(agent.status(&proposal).await, "pending");
    let search = async || agent.call("search_docs", json!({"words": "advice"})).await;
    eventually("the search follows", async || !paths(&search().await["results"]).is_empty()).await;
    for (proposal, commit) in [(proposal, &first), (agent.set_quota("home", 1).await, &second)] {
        assert_eq!(alice.detail(&proposal).await["request"]["description"]["commit"], *commit);
    }

    second_replica.stop().await;
    fs::remove_dir_all(quota.docs.path().join(".git")).unwrap();
    world.restart_with(&from_git(&quota)).await;
    eventually("the stored copy serves", async || description(&agent).await["commit"] == second)
        .await;
}

#[tokio::test]
async fn a_pushed_path_or_flag_sends_nothing_and_a_new_limit_holds_at_once() {
    let quota = Quota::start().await;
    let mut world = World::start(&quota.config("poll: 1s")).await;
    let (alice, agent) = world.alice().await;
    let before_the_push = agent.set_quota("work", 1).await;
    let push = async |text: String| {
        quota.describe("quota", &text);
        eventually("the push shows", async || description(&agent).await["text"] == text).await;
    };

    for (text, names) in [
        (DESCRIPTION.replace("path: /quota/", "path: /admin/"), "waits for an administrator"),
        (DESCRIPTION.replace("POST", "DELETE"), "waits for an administrator"),
        (
            DESCRIPTION.replace("body: {limit:", "body: {op: drop, limit:"),
            "waits for an administrator",
        ),
        (DESCRIPTION.replace("query: {draft:", "query: {dry:"), "the query's `draft`"),
        (DESCRIPTION.replace("query: {draft:", "headers: {draft:"), "the query's `draft`"),
    ] {
        push(text).await;
        let refusal = agent.set_quota("work", 2).await;
        assert!(
            refusal["code"] == "action_unavailable"
                && refusal["message"].as_str().unwrap().contains(names),
            "{refusal}"
        );
    }
    eventually("the old proposal is void", async || agent.status(&before_the_push).await == "void")
        .await;
    push(DESCRIPTION.replace("limit: {type: integer}", "limit: {type: integer, maximum: 5}")).await;
    assert_eq!(agent.set_quota("work", 6).await["code"], "invalid_arguments");
    assert_eq!(quota.requests().len(), 1);
    assert_eq!(alice.approve(&agent.set_quota("work", 5).await).await, "succeeded");

    // A restart is no way round the administrator.
    quota.describe("quota", &DESCRIPTION.replace("path: /quota/", "path: /admin/"));
    world.restart_with(&quota.config("")).await;
    assert_eq!(agent.set_quota("work", 2).await["code"], "action_unavailable");
}
