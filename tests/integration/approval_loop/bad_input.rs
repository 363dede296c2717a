//! Bad input names its cause and sends nothing. Unusual input arrives exactly.

use serde_json::json;

use crate::{
    support::{Reply, agent::id, quota::Quota, world::World},
    transports::fake_mcp::{self, Era, FakeMcp},
};

async fn world_with_a_tool() -> (World, FakeMcp) {
    let schema =
        json!({"type": "object", "required": ["text"], "properties": {"text": {"type": "string"}}});
    let tools = vec![json!({"name": "store", "inputSchema": schema})];
    let upstream = FakeMcp::start(Era::Stateless, tools, |call| {
        fake_mcp::Reply::Result(json!({"content": [], "structuredContent": call.arguments}))
    })
    .await;
    (World::start(&format!("backends: [{{id: notes, url: \"{}\"}}]", upstream.url)).await, upstream)
}

#[tokio::test]
async fn bad_calls_are_named_and_leave_no_proposal() {
    let (world, upstream) = world_with_a_tool().await;
    let (_, agent) = world.alice().await;
    let deep = format!(r#"{{"text":"x","a":{}{}}}"#, "[".repeat(70), "]".repeat(70));
    let large = json!({"text": "x".repeat(60 << 10)}).to_string();

    for (arguments, code, names) in [
        (r#"{"text": 5}"#, "invalid_arguments", "/text"),
        ("{}", "invalid_arguments", "text"),
        (
            r#"{"text":"a","text":"b"}"#,
            "invalid_arguments",
            "duplicate key \"text\" at line 1 column",
        ),
        (r#"{"text":"a","in":[{"k":1,"\u006b":2}]}"#, "invalid_arguments", "duplicate key \"k\""),
        (
            r#"{"text":"a","n":{"$serde_json::private::Number":"7"}}"#,
            "invalid_arguments",
            "$serde_json",
        ),
        (&deep, "invalid_arguments", "nesting deeper than 64"),
        (&large, "too_large", "61440 bytes"),
    ] {
        let result = agent.result("notes_store", arguments).await;
        let refusal = &result["structuredContent"];
        assert_eq!(
            (&result["isError"], &refusal["code"]),
            (&json!(true), &json!(code)),
            "{refusal}"
        );
        assert!(refusal["message"].as_str().unwrap().contains(names), "{refusal}");
    }
    let unknown = agent.reply("notes_shred", json!({})).await.json["error"].take();
    assert_eq!(
        (&unknown["code"], &unknown["data"]["code"]),
        (&json!(-32602), &json!("unknown_tool"))
    );
    assert!(unknown["message"].as_str().unwrap().contains("notes_shred"));
    let flood = agent.call_request("notes_store", json!({"text": "x".repeat(1 << 20)}));
    assert_eq!(Reply::to(flood).await.refusal(), (413, "too_large"));

    assert_eq!(world.count("proposed").await, 0);
    assert!(upstream.calls().is_empty());
    assert_eq!(
        agent.call("notes_store", json!({"text": "x".repeat(59 << 10)})).await["code"],
        "approval_pending"
    );
}

const UNUSUAL: &str = r#"{"text":"a\u0000b","n":1234567890123456789012345678901234567890,"d":1.10,"e":18446744073709551616}"#;

#[tokio::test]
async fn a_nul_and_a_long_integer_reach_a_tool_and_come_back_exactly() {
    let (mut world, upstream) = world_with_a_tool().await;
    let (alice, agent) = world.alice().await;
    let proposal = agent.call("notes_store", UNUSUAL).await;
    // So that what is sent has been through the database.
    world.stop().await;
    world.serve().await;

    assert_eq!(alice.detail(&proposal).await["request"]["arguments"].to_string(), UNUSUAL);
    alice.approve(&proposal).await;
    assert_eq!(agent.about("resume_approval", &proposal).await.to_string(), UNUSUAL);
    assert_eq!(upstream.calls()[0].arguments.to_string(), UNUSUAL);
    assert_eq!(upstream.calls()[0].meta["countersign/proposal"], id(&proposal));
}

#[tokio::test]
async fn a_nul_and_a_long_integer_reach_a_service_exactly() {
    let quota = Quota::start().await;
    let world = World::start(&quota.config("")).await;
    let (alice, agent) = world.alice().await;
    let params = format!(r#"{{"project":"work","limit":1,"note":{UNUSUAL}}}"#);
    let call = format!(
        r#"{{"repository":"acme/quota","api":"quota","action":"set","why":"a\u0000b","params":{params}}}"#
    );

    assert_eq!(alice.approve(&agent.call("prepare_call", call).await).await, "succeeded");
    assert_eq!(quota.writes()[0].body, format!(r#"{{"limit":1,"note":{UNUSUAL}}}"#));
}

#[tokio::test]
async fn a_decision_needs_a_reason_of_bounded_size() {
    let quota = Quota::start().await;
    let world = World::start(&quota.config("")).await;
    let (alice, agent) = world.alice().await;
    let proposal = agent.set_quota("work", 20).await;
    let path = format!("/api/v1/approvals/{}", id(&proposal));
    let reject = async |reason: String| {
        alice.post(&path, json!({"decision": "rejected", "reason": reason})).await
    };

    assert_eq!(reject(" ".into()).await.refusal(), (400, "invalid_request"));
    assert_eq!(reject("x".repeat(2049)).await.refusal(), (413, "too_large"));
    let twice =
        alice.request(&path).body(r#"{"decision":"rejected","decision":"approved","reason":"x"}"#);
    assert!(Reply::to(twice).await.text.contains("duplicate key"));
    assert_eq!(reject("x".repeat(2048)).await.ok()["status"], "rejected");
}

#[tokio::test]
async fn a_draft_too_large_to_review_fails() {
    let quota = Quota::start().await;
    let world = World::start(&quota.config("")).await;
    let (_, agent) = world.alice().await;
    let marks = [("x-draft", "1"), ("x-draft-checksum", "c")];
    quota.misbehave(
        |_| true,
        move |it| async move { (marks, "x".repeat(it.project().parse().unwrap())) },
    );

    assert_eq!(agent.set_quota("32768", 1).await["code"], "approval_pending");
    let failed = agent.set_quota("32769", 1).await;
    assert_eq!(failed["code"], "draft_failed");
    assert!(failed["message"].as_str().unwrap().contains("32768 bytes"), "{failed}");
}

#[tokio::test]
async fn a_flooding_agent_is_refused_and_others_are_not() {
    let world = World::start("limits: {requests_per_second: 2}").await;
    let (alice, agent) = world.alice().await;

    let flood =
        futures::future::join_all((0..40).map(|_| agent.reply("list_approvals", json!({})))).await;
    let refused = flood.iter().find(|reply| reply.status != 200).unwrap();
    assert_eq!(refused.refusal(), (429, "rate_limited"));
    assert_eq!(refused.headers["retry-after"], "1");
    assert_eq!(alice.get("/api/v1/approvals").await.status, 200);
    assert_eq!(
        world.agent("alice", "calm").await.reply("list_approvals", json!({})).await.status,
        200
    );
}
