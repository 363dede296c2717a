//! One proposal's receipt, and its story.

use std::fs;

use countersign::audit::{Log, receipt::Receipt, story};
use countersign_aggregates::Actor;
use serde_json::{Value, json};

use super::{
    Export,
    scene::{Scene, erase_stream, id_of, pad},
};
use crate::support::{agent::id, quota::Quota, world::World};

fn saved(export: &Export, receipt: &Value) -> Export {
    let dir = export.dir.with_file_name("receipt.json");
    fs::write(&dir, receipt.to_string()).unwrap();
    Export { dir, ..export.clone() }
}

async fn issued(export: &Export, proposal: &Value, flags: &[&str]) -> Value {
    let output = export.run("receipt", &[&["--proposal", id(proposal)], flags].concat()).await;
    serde_json::from_str(&output.ok()).unwrap()
}

#[tokio::test]
async fn a_receipt_verifies_with_only_the_key_and_says_what_it_cannot_prove() {
    let Scene { world, proposal, agent, .. } = Scene::play().await;
    pad(&world, 300).await;
    agent
        .call(
            "explain",
            json!({"approval_id": id(&proposal), "text": "done\nand \u{1b}[2J\u{202e}"}),
        )
        .await;
    let export = world.export("export", &["--with-contents"]).await;

    let bare = issued(&export, &proposal, &[]).await;
    assert!(bare["proofs"].as_array().unwrap().len() < 30 && bare["contents"] == json!([]));
    let said = saved(&export, &bare).run("verify", &[]).await.ok();
    assert!(said.contains("leaves succeeded") && said.contains("not what is absent"), "{said}");

    let full = issued(&export, &proposal, &["--with-contents"]).await;
    let said = saved(&export, &full).run("verify", &[]).await.ok();
    let told = export.run("replay", &["--proposal", id(&proposal)]).await.ok();
    assert!(said.contains(&told) && said.contains("follows from the policy"), "{said}");
    for sentence in [
        "alice's agent assistant proposed quota.set of acme/quota with {",
        "asked for 2 approvals from other than the requester, with a passkey",
        "bob approved it, after a step-up by passkey. More votes were needed.",
        "carol approved it, after a step-up by passkey. That met the requirement.",
        "The execution ended: it succeeded.",
        r"“done\nand \u{1b}[2J\u{202e}”",
    ] {
        assert!(told.contains(sentence), "{sentence} is not in:\n{told}");
    }

    let (ledger, wanted) = (&world.gateway().ledger, id_of(&proposal));
    let live = Log::live_with_contents(ledger).await.unwrap();
    assert_eq!(json!(live.run(move |log| Receipt::issue(log, wanted)).await.unwrap()), full);
    erase_stream(&world, wanted).await;
    let live = Log::live_taken_by(ledger, Actor::Operator).await.unwrap();
    let lines = json!(live.run(move |log| story::tell(log, wanted)).await.unwrap()).to_string();
    assert!(lines.contains("By the operator: erased") && !lines.contains("asked for”"), "{lines}");
}

#[tokio::test]
async fn a_receipt_that_lacks_or_alters_anything_is_rejected() {
    let Scene { world, proposal, .. } = Scene::play().await;
    let export = world.export("export", &["--with-contents"]).await;
    let (events, honest) = (world.events().await, issued(&export, &proposal, &[]).await);
    let last = |kind: &str| events.iter().rfind(|it| it.change.name() == kind).unwrap().index;
    for (dropped, fails, rule) in [
        ("passkey_enrolled", "stepped_up", "not_found"),
        ("signed_in", "stepped_up", "unauthenticated"),
        ("stepped_up", "voted", "step_up_required"),
        ("voted", "execution_started", "wrong_status"),
        ("generation_started", "proposed", "generation_moved"),
    ] {
        let (mut receipt, line) = (honest.clone(), format!("\nindex {}\n", last(dropped)));
        receipt["proofs"]
            .as_array_mut()
            .unwrap()
            .retain(|it| !it.as_str().unwrap().contains(&line));
        assert_eq!(saved(&export, &receipt).finding(&[]).await, (Some(last(fails)), rule.into()));
    }

    let full = issued(&export, &proposal, &["--with-contents"]).await.to_string();
    let altered = serde_json::from_str(&full.replace("asked for", "not asked")).unwrap();
    let finding = saved(&export, &altered).finding(&[]).await;
    assert_eq!(finding, (Some(last("proposed")), "bad_contents".into()));
    let key = export.key.parse().unwrap();
    for byte in (0..full.len()).step_by(full.len() / 60) {
        let mut bytes = full.clone().into_bytes();
        bytes[byte] ^= 1 << (byte % 7);
        assert!(Receipt::parse(&bytes).and_then(|it| it.verify(&key)).is_err(), "byte {byte}");
    }
    let stranger = Export { key: World::new("").await.cli(&["key"]).await.ok(), ..export.clone() };
    assert_eq!(saved(&stranger, &honest).finding(&[]).await, (Some(0), "wrong_key".into()));
    let nobody = export.run("receipt", &["--proposal", &uuid::Uuid::max().to_string()]).await;
    assert!(nobody.refused().contains("no such proposal"));
}

#[tokio::test]
async fn the_live_ledger_issues_no_receipt_while_its_database_hides_an_event() {
    let quota = Quota::start().await;
    let world = World::start(&quota.config("")).await;
    let (alice, agent) = world.alice().await;
    let proposal = agent.set_quota("work", 20).await;
    alice.decide(&proposal, "rejected").await.ok();
    world.project().await;
    let hide = sqlx::query("DELETE FROM audit_trail WHERE kind = 'rejected'");
    hide.execute(&world.database.pool).await.unwrap();
    let (log, wanted) = (Log::live(&world.gateway().ledger).await.unwrap(), id_of(&proposal));
    let refusal = log.run(move |log| Receipt::issue(log, wanted)).await.err().unwrap();
    assert!(refusal.to_string().contains("hidden"), "{refusal}");
}
