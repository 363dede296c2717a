//! Setting modes, where no second person is asked.

use serde_json::json;

use super::{LOW_FLOOR, action_mode, class_mode};
use crate::support::{eventually, quota::Quota, world::World};

#[tokio::test]
async fn the_more_specific_setting_decides_what_an_agent_gets() {
    let quota = Quota::start().await;
    let world = World::start(&format!("{LOW_FLOOR}{}", quota.config(""))).await;
    let (root, (_, agent)) = (world.root().await, world.alice().await);
    let waiting = agent.set_quota("work", 20).await;

    let mut settings = vec![class_mode(None, "off")];
    assert_eq!(root.save_modes(&settings).await.ok()["status"], "applied");
    assert_eq!(agent.set_quota("a", 1).await["code"], "action_off");
    eventually("it is void", async || agent.status(&waiting).await == "void").await;
    settings.push(class_mode(Some("acme/quota"), "confirm"));
    root.save_modes(&settings).await.ok();
    assert_eq!(agent.set_quota("b", 2).await["code"], "confirmation_required");
    settings.push(action_mode("quota.set", "open"));
    root.save_modes(&settings).await.ok();
    assert_eq!(agent.set_quota("c", 3).await["status"], "succeeded");

    root.save_modes(&[]).await.ok();
    assert_eq!(agent.set_quota("d", 4).await["code"], "approval_pending");
    assert_eq!(quota.writes().len(), 1);
}

#[tokio::test]
async fn a_setting_that_could_not_take_effect_is_refused() {
    let quota = Quota::start().await;
    let world = World::start(&quota.config_with_rule("effect: write")).await;
    let root = world.root().await;
    let policy = root.get("/api/v1/admin/policy").await.ok();
    assert_eq!(policy["modes"][0]["allowed"], json!(["approve", "off"]));

    for (settings, refusal) in [
        (vec![action_mode("quota.set", "confirm")], (403, "below_floor")),
        (vec![class_mode(None, "open")], (403, "below_floor")),
        (vec![action_mode("quota.get", "approve")], (400, "invalid_request")),
        (vec![action_mode("quota.typo", "off")], (400, "invalid_request")),
        (vec![class_mode(None, "off"), class_mode(None, "approve")], (400, "invalid_request")),
        (vec![], (400, "invalid_request")),
    ] {
        assert_eq!(root.save_modes(&settings).await.refusal(), refusal, "{settings:?}");
    }
    root.save_modes(&[action_mode("quota.get", "off")]).await.ok();
    let stale = json!({"generation": policy["generation"], "settings": [class_mode(None, "off")]});
    assert_eq!(root.post("/api/v1/admin/policy", stale).await.refusal(), (409, "generation_moved"));
}

#[tokio::test]
async fn the_page_cannot_turn_on_what_is_high_impact() {
    let quota = Quota::start().await;
    let config = quota.config_with_rule("class: high_impact");
    let world = World::start(&format!("{LOW_FLOOR}{config}")).await;
    let refused = world.root().await.save_modes(&[action_mode("quota.set", "approve")]).await;
    assert_eq!(refused.refusal(), (403, "below_floor"));
}

#[tokio::test]
async fn a_preview_names_the_recorded_calls_that_would_differ_and_saves_nothing() {
    let quota = Quota::start().await;
    let world = World::start(&format!("{LOW_FLOOR}{}", quota.config(""))).await;
    let (root, (alice, agent)) = (world.root().await, world.alice().await);
    let proposal = agent.set_quota("work", 20).await;
    alice.approve(&proposal).await;
    let before = world.events().await.len();

    let body = json!({"generation": 1, "settings": [action_mode("quota.set", "open")]});
    let preview = root.post("/api/v1/admin/policy/preview", body).await.ok();
    let change = json!({"name": "acme/quota: quota.set", "before": "approve", "after": "open"});
    assert_eq!(preview["actions"], json!([change]));
    let differing = &preview["recorded"]["differences"][0];
    assert_eq!(differing["proposal"], proposal["approval_id"], "{preview}");
    assert!(differing["changes"][0].as_str().unwrap().contains("open"), "{preview}");
    assert_eq!(world.events().await.len(), before);
}
