//! What the reviewer is shown of a call, and what its agent can read afterwards.

use countersign_aggregates::Period;
use serde_json::json;

use super::news_config;
use crate::{
    news_service::News,
    support::{agent::id, quota::Quota, world::World},
};

#[track_caller]
fn assert_in_order(page: &str, parts: &[&str]) {
    let mut rest = page;
    for part in parts {
        let Some((_, after)) = rest.split_once(part) else { panic!("no `{part}` in {rest}") };
        rest = after;
    }
}

#[tokio::test]
async fn the_page_has_the_data_the_answer_the_agents_words_and_the_details() {
    let quota = Quota::start().await;
    let world = World::start(&quota.config("")).await;
    let (alice, agent) = world.alice().await;
    let call = agent.set_quota("work", 20).await;
    agent.call("explain", json!({"approval_id": id(&call), "text": "It doubles."})).await;

    let page = alice.get(&format!("/approvals/{}", id(&call))).await.text;

    assert_in_order(&page, &["Data sent to", "quota.set", "exact answer", "It doubles."]);
    assert_in_order(&page, &["on why", "asked for"]);
    assert_in_order(&page, &["<details id=\"details-", "POST /quota/work", " ms<", "was-10"]);
}

#[tokio::test]
async fn with_no_draft_the_page_shows_the_request_and_invents_no_result() {
    let quota = Quota::start().await;
    quota.describe("cache", "---\nmethod: POST\npath: /flush\n---\n");
    let approval = "{allow_no_draft: true, action: Empty the cache, environment: production}";
    let rules = format!("tool_rules: [{{match: cache, approval: {approval}}}]");
    let world = World::start(&quota.config(&rules)).await;
    let (alice, agent) = world.alice().await;
    let call = json!({"repository": "acme/quota", "api": "cache", "why": "It is stale."});
    let call = agent.call("prepare_call", call).await;

    let page = alice.get(&format!("/approvals/{}", id(&call))).await.text;

    assert_in_order(&page, &["Empty the cache", "There is no preview", "POST /flush"]);
    assert!(page.contains("production") && !page.contains("What would change"));
    assert!(quota.requests().is_empty());
}

#[tokio::test]
async fn an_expired_draft_is_refreshed_by_the_approval_and_the_agent_reads_each_result() {
    let quota = Quota::start().await;
    let world = World::start(&quota.config("")).await;
    let (alice, agent) = world.alice().await;
    let calls = agent.set_quotas(&["a", "b"], 20).await;
    world.advance(Period::hours(2));

    alice.decide_group(&calls, "approved").await.ok();

    let ask = json!({"group_id": calls[0]["group_id"], "wait_seconds": 50});
    let group = agent.call("approval_status", ask).await;
    for position in 0..calls.len() {
        let result = &group["calls"][position]["result"];
        assert_eq!(result["answer"]["body"]["after"]["limit"], 20, "{group}");
    }
    let drafts: Vec<_> = quota.requests().iter().map(|it| it.is_draft()).collect();
    assert_eq!(drafts, [true, true, true, true, false, false]);
}

#[tokio::test]
async fn a_draft_does_not_see_the_earlier_calls_of_its_group() {
    let (news, checkout) = (News::start().await, tempfile::tempdir().unwrap());
    let world = World::start(&news_config(&news, checkout.path())).await;
    let (_, agent) = world.alice().await;
    let prepare = async |action: &str, params| {
        let call = json!({"repository": "acme/news", "api": "resources", "action": action,
            "params": params, "why": "asked for", "group": "feeds"});
        agent.call("prepare_call", call).await
    };

    let created =
        prepare("create", json!({"name": "New", "url": "https://new.example/feed"})).await;
    let id = &created["draft"]["answer"]["body"]["after"]["id"];
    assert!(id.is_number(), "{created}");

    let renamed = prepare("update", json!({"id": id, "name": "Newer"})).await;
    assert_eq!(renamed["draft"]["answer"]["http_status"], 404, "{renamed}");
}
