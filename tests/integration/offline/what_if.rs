//! A candidate policy against recorded history.

use std::fs;

use countersign::{
    audit::what_if::{CALLS_MAX, DIFFERENCES_SHOWN_MAX, over_ledger},
    config::Config,
};
use serde_json::{Value, json};

use super::scene::{pad, read_quota};
use crate::support::{agent::id, quota::Quota, world::World};

const NOW: &str = "approval: {approvers: [{subjects: [alice, bob]}]}";
const CANDIDATE: &str = r#"tool_rules:
- {match: quota.get, effect: read, resource_rules: [{argument: /project, allowed_values: [small]}]}
- match: quota.set
  approval:
    approvers: [{subjects: [alice, bob]}]
    risk_rules: [{when: "args.limit > 100 && caller.name == 'alice'", required_approvals: 2}]"#;

async fn on_the_page(world: &World, file: &str) -> Value {
    let (config, ledger) = (Config::load(file.as_ref()).unwrap(), &world.gateway().ledger);
    let candidate = config.to_policy(|_| Default::default(), |name| ledger.keys().subject(name));
    json!(over_ledger(ledger, &candidate.unwrap()).await.unwrap())
}

#[tokio::test]
async fn what_if_lists_each_call_that_would_differ_and_no_other() {
    let quota = Quota::start().await;
    let world = World::start(&quota.config_with_rule(NOW)).await;
    let (_, agent) = world.alice().await;
    agent.set_quota("small", 20).await;
    let large = agent.set_quota("large", 500).await;
    read_quota(&agent, "small").await;
    read_quota(&agent, "large").await;
    let export = world.export("export", &["--with-contents"]).await;
    let file = world.dir.path().join("candidate.yaml");
    fs::write(&file, quota.config(CANDIDATE)).unwrap();
    let policy = ["--policy", file.to_str().unwrap()];

    let same = export.run("what-if", &["--policy", world.config.to_str().unwrap()]).await.ok();
    assert_eq!(same, "0 of 4 calls would have been treated differently.");
    let found = export.json("what-if", &policy).await;
    let [write, read] = &found["differences"].as_array().unwrap()[..] else { panic!("{found}") };
    assert_eq!(write["proposal"], id(&large));
    assert_eq!(write["changes"], json!(["quorum would be 2, not 1"]));
    assert!(read["changes"][0].as_str().unwrap().starts_with("it would be refused"), "{read}");
    assert_eq!(on_the_page(&world, policy[1]).await["differences"], json!([read, write]));
    let bare = world.export("bare", &[]).await.run("what-if", &policy).await;
    assert!(bare.refused().contains("--with-contents"));

    pad(&world, CALLS_MAX as usize).await;
    let bounded = on_the_page(&world, policy[1]).await;
    assert_eq!(
        (&bounded["weighed"], &bounded["only_newest"]),
        (&json!(CALLS_MAX + 2), &json!(true))
    );
    assert_eq!(bounded["differences"].as_array().unwrap().len(), DIFFERENCES_SHOWN_MAX);
}
