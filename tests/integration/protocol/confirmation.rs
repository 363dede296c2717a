//! Mode `confirm`, with a client that can ask its person.

use serde_json::{Value, json};

use super::{
    backend, editor, text,
    wire::{Events, InSession, Stateless, rpc},
};
use crate::{
    outside::mcp_client::Sdk,
    support::{
        self,
        agent::{Agent, id},
        quota::{Quota, set_call},
        world::{World, free_address},
    },
    transports::fake_mcp::{Era, FakeMcp, Reply},
};

fn yes() -> Value {
    json!({"action": "accept", "content": {"confirm": true}})
}

fn asker(agent: &Agent) -> Stateless {
    Stateless::new(agent, json!({"elicitation": {}}))
}

fn answering(call: &Value, asked: &Value, answer: Value) -> Value {
    let mut call = call.clone();
    call["requestState"] = asked["requestState"].clone();
    call["inputResponses"] = json!({"confirm": answer});
    call
}

async fn world() -> (FakeMcp, World, Agent) {
    let fake = editor(Era::Stateless, Reply::text("edited")).await;
    let world = World::start(&backend(&fake, "tool_rules: [{match: edit, mode: confirm}]")).await;
    world.add_account("alice", &[]).await;
    let agent = world.agent("alice", "assistant").await;
    (fake, world, agent)
}

#[tokio::test]
async fn every_client_asks_its_person_and_a_decline_cancels() {
    let (fake, _world, agent) = world().await;
    for (sent, sdk) in Sdk::ALL.into_iter().enumerate() {
        let declines = agent.sdk(sdk, json!({"answer": {"action": "decline"}})).await;
        let result = declines.call("notes_edit", json!({"line": "a\u{202e}b"})).await;
        assert_eq!(result["structuredContent"]["status"], "cancelled", "{sdk:?}");
        let [question] = &declines.questions().await[..] else { panic!("{sdk:?}") };
        assert!(question.contains(r#"edit on notes with {"line":"a\u{202e}b"}"#), "{question}");
        assert_eq!(fake.calls().len(), sent);

        let agrees = agent.sdk(sdk, json!({"answer": yes()})).await;
        assert_eq!(text(&agrees.call("notes_edit", json!({"line": 1})).await), "edited");
        assert_eq!((agrees.questions().await.len(), fake.calls().len()), (1, sent + 1));
    }
}

#[tokio::test]
async fn the_model_cannot_answer_for_the_person() {
    let (fake, world, agent) = world().await;
    let (client, call) = (asker(&agent), json!({"name": "notes_edit", "arguments": {}}));
    let asked = client.result("tools/call", call.clone()).await;
    let closed = answering(&call, &asked, json!({"action": "cancel"}));
    let proposal = client.result("tools/call", closed).await["structuredContent"].take();
    assert_eq!(proposal["code"], "confirmation_required");

    let about = json!({"approval_id": id(&proposal)});
    let stateless =
        json!({"name": "confirm_action", "arguments": about, "inputResponses": {"confirm": yes()}});
    assert_eq!(client.result("tools/call", stateless).await["resultType"], "input_required");
    let resumed = client.call("resume_approval", about).await;
    assert_eq!(resumed["structuredContent"]["code"], "confirmation_required");

    let other = asker(&world.agent("alice", "other").await);
    let stolen = other.ask("tools/call", answering(&call, &asked, yes())).await;
    let forged = answering(&call, &json!({"requestState": id(&proposal)}), yes());
    let forged = client.ask("tools/call", forged).await;
    assert_eq!([&stolen["error"]["code"], &forged["error"]["code"]], [-32602; 2]);
    assert!(fake.calls().is_empty());

    for _ in 0..2 {
        let result = client.result("tools/call", answering(&call, &asked, yes())).await;
        assert_eq!(text(&result), "edited");
    }
    assert_eq!(fake.calls().len(), 1);
}

#[tokio::test]
async fn an_answer_covers_only_the_draft_that_was_there_when_it_was_asked() {
    let quota = Quota::start().await;
    let world = World::start(&quota.config_with_rule("mode: confirm")).await;
    let client = asker(&world.alice().await.1);
    let arguments = set_call(json!({"project": "work", "limit": 20}));
    let call = json!({"name": "prepare_call", "arguments": arguments});
    let asked = client.result("tools/call", call.clone()).await;
    quota.set("work", 15);

    let mut again = Value::Null;
    for _ in 0..2 {
        again = client.result("tools/call", answering(&call, &asked, yes())).await;
        let question = again["inputRequests"]["confirm"]["params"]["message"].to_string();
        assert!(question.contains("has changed"), "{again}");
    }
    assert!(quota.writes().is_empty());
    let result = client.result("tools/call", answering(&call, &again, yes())).await;
    assert_eq!(result["structuredContent"]["status"], "succeeded");
}

#[tokio::test]
async fn an_older_client_may_answer_at_another_replica_and_no_other_agent_may() {
    let (fake, world, agent) = world().await;
    let address = free_address();
    let _replica = world.replica(address).await;
    let client = InSession::open(&agent, json!({"elicitation": {}})).await;
    let mut events =
        Events::of(client.send(&rpc("tools/call", json!({"name": "notes_edit"})))).await;
    let question = events.next().await.unwrap();
    assert_eq!(question["method"], "elicitation/create");

    // Longer than one notification holds.
    let mut long_yes = yes();
    long_yes["_meta"] = json!({"padding": "x".repeat(30_000)});
    let other = world.agent("alice", "other").await;
    for (agent, answer) in [(other, json!({"action": "decline"})), (agent.at(address), long_yes)] {
        let reply = json!({"jsonrpc": "2.0", "id": question["id"], "result": answer});
        let sent = support::Reply::to(InSession { agent, ..client.clone() }.send(&reply)).await;
        assert_eq!(sent.status, 202);
    }
    let [response] = &events.all().await[..] else { panic!() };
    assert_eq!((text(&response["result"]), fake.calls().len()), ("edited", 1));
}

#[tokio::test]
async fn one_question_shows_and_covers_a_whole_group() {
    let quota = Quota::start().await;
    let world = World::start(&quota.config_with_rule("mode: confirm")).await;
    let (_, agent) = world.alice().await;
    let client = asker(&agent);
    for (answer, status) in [(json!({"action": "decline"}), "cancelled"), (yes(), "succeeded")] {
        let calls = agent.set_quotas(&["north", "south"], 5).await;
        let call = json!({"name": "confirm_action", "arguments": {"approval_id": id(&calls[1])}});
        let asked = client.result("tools/call", call.clone()).await;
        let question = asked["inputRequests"]["confirm"]["params"]["message"].to_string();
        assert!(question.contains("north") && question.contains("south"), "{asked}");
        client.result("tools/call", answering(&call, &asked, answer)).await;
        assert_eq!([agent.status(&calls[0]).await, agent.status(&calls[1]).await], [status; 2]);
    }
    assert_eq!(quota.writes().len(), 2);
}
