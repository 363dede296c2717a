//! A plain tool call is served without rmcp's transport, and no client can tell.

use serde_json::{Value, json};

use crate::support::{
    Reply,
    agent::Agent,
    quota::{Quota, set_call},
    world::World,
};

async fn sent_with(agent: &Agent, call: &Value, (name, value): (&'static str, &str)) -> Reply {
    let (client, request) = agent.request(call.to_string()).build_split();
    let mut request = request.unwrap();
    request.headers_mut().insert(name, value.parse().unwrap());
    Reply::to(reqwest::RequestBuilder::from_parts(client, request)).await
}

#[tokio::test]
async fn both_ways_give_the_same_answers_and_refusals() {
    let quota = Quota::start().await;
    let world = World::start(&quota.config("")).await;
    let (_, agent) = world.alice().await;
    let write = set_call(json!({"project": "a", "limit": 1}));
    let calls = [
        json!({"name": "prepare_call", "arguments": write, "_meta": {"progressToken": 1}}),
        json!({"name": "prepare_call", "arguments": set_call(json!({"limit": "many"}))}),
        json!({"name": "list_approvals"}),
        json!({"name": "list_approvals", "arguments": null}),
        json!({"name": "list_approvals", "arguments": []}),
        json!({"name": "nothing"}),
    ];

    for params in calls {
        let call = json!({"jsonrpc": "2.0", "id": "x", "method": "tools/call", "params": params});
        let plain = Reply::to(agent.request(call.to_string())).await;
        // In this order the types are not the usual text, which leaves the request to rmcp.
        let other =
            sent_with(&agent, &call, ("accept", "text/event-stream, application/json")).await;

        assert_eq!((plain.status, plain.text), (other.status, other.text), "{params}");
    }
    assert_eq!(world.count("proposed").await, 1);
}

#[tokio::test]
async fn a_call_with_a_wrong_header_is_refused_and_proposes_nothing() {
    let quota = Quota::start().await;
    let world = World::start(&quota.config("")).await;
    let (_, agent) = world.alice().await;
    let params =
        json!({"name": "prepare_call", "arguments": set_call(json!({"project": "a", "limit": 1}))});
    let call = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params});

    for (header, status) in [
        (("accept", "application/json"), 406),
        (("content-type", "text/plain"), 415),
        (("mcp-protocol-version", "1999-01-01"), 400),
        (("mcp-protocol-version", "2026-07-28"), 400),
    ] {
        assert_eq!(sent_with(&agent, &call, header).await.status, status, "{header:?}");
    }
    assert_eq!(world.count("proposed").await, 0);
}
