//! What is relayed beside a tool's result: progress, input, prompts, resources and changes.

use countersign_aggregates::{Actor, Change, Period, account::AccountChange};
use serde_json::{Value, json};

use super::{
    Fixture, names, text,
    wire::{Events, InSession, Stateless, rpc},
};
use crate::support::{
    Reply,
    agent::Agent,
    world::{World, free_address},
};

const WATCHED: &str = "test://watched-resource";

async fn world(upstream: &str) -> (World, Agent) {
    let world = World::start(&Fixture::config(upstream)).await;
    world.add_account("alice", &[]).await;
    let agent = world.agent("alice", "assistant").await;
    agent.tools().await;
    (world, agent)
}

async fn logged_reads(world: &World) -> Vec<String> {
    let action = |change| if let Change::Read(read) = change { Some(read.action) } else { None };
    world.events().await.into_iter().filter_map(|event| action(event.change)).collect()
}

fn fields(messages: &[Value], key: &str) -> Value {
    messages.iter().filter_map(|message| message["params"].get(key)).cloned().collect()
}

#[tokio::test]
async fn progress_and_logs_reach_their_own_caller_in_order() {
    let fixture = Fixture::start().await;
    for (address, levels) in
        [(&fixture.address, json!(["error"])), (&Fixture::on_stdio("2025-11-25"), json!([]))]
    {
        let world = World::start(&Fixture::config(address)).await;
        let client = &Stateless::new(&world.alice().await.1, json!({}));
        let calls = (0..4).map(|token| async move {
            let meta =
                json!({"progressToken": token, "io.modelcontextprotocol/logLevel": "warning"});
            let call = json!({"name": "test_tool_with_progress", "_meta": meta});
            Events::of(client.request("tools/call", call)).await.all().await
        });
        for (token, messages) in futures::future::join_all(calls).await.iter().enumerate() {
            assert_eq!(fields(messages, "progressToken"), json!(vec![token; 4]));
            let progress: Vec<f64> = serde_json::from_value(fields(messages, "progress")).unwrap();
            assert_eq!(progress, [0., 25., 50., 100.]);
            assert_eq!(fields(messages, "level"), levels);
            assert_eq!(text(&messages.last().unwrap()["result"]), "reported");
        }
    }
}

#[tokio::test]
async fn a_writes_progress_reaches_the_call_that_resumed_it() {
    let fixture = Fixture::start().await;
    for address in [&fixture.address, &Fixture::on_stdio("2025-11-25")] {
        let world =
            World::start(&Fixture::config(address).replace("effect: read", "effect: write")).await;
        let (alice, agent) = world.alice().await;
        let proposal = agent.call("test_tool_with_progress", json!({})).await;
        alice.approve(&proposal).await;
        let resume = json!({"name": "resume_approval", "_meta": {"progressToken": "mine"},
            "arguments": {"approval_id": proposal["approval_id"]}});

        let client = Stateless::new(&agent, json!({}));
        let messages = Events::of(client.request("tools/call", resume)).await.all().await;

        assert_eq!(fields(&messages, "progressToken"), json!(vec!["mine"; 4]));
        assert_eq!(text(&messages.last().unwrap()["result"]), "reported");
    }
}

#[tokio::test]
async fn a_read_continues_only_for_the_same_agent_and_request_and_each_round_is_logged() {
    let fixture = Fixture::start().await;
    let (world, agent) = world(&fixture.address).await;
    let client = Stateless::new(&agent, json!({"elicitation": {}}));
    let mut call = json!({"name": "test_input_required_result_request_state", "arguments": {}});
    call["requestState"] = client.result("tools/call", call.clone()).await["requestState"].take();
    call["inputResponses"] = json!({"confirm": {"action": "accept", "content": {"ok": true}}});
    assert!(text(&client.result("tools/call", call.clone()).await).starts_with("state-ok"));
    assert_eq!(world.count("read").await, 2);

    let other = Stateless { agent: world.agent("alice", "other").await, ..client.clone() };
    assert_eq!(other.ask("tools/call", call.clone()).await["error"]["code"], -32602);
    for (key, value) in [("arguments", json!({"more": 1})), ("requestState", json!("asked"))] {
        let mut changed = call.clone();
        changed[key] = value;
        assert_eq!(client.ask("tools/call", changed).await["error"]["code"], -32602);
    }
    world.advance(Period::minutes(61));
    assert_eq!(client.ask("tools/call", call).await["error"]["code"], -32602);
    let unable = agent.result("test_elicitation", "{}").await;
    assert!(text(&unable).contains("cannot give any"), "{unable}");
}

#[tokio::test]
async fn prompts_and_resources_need_publication_and_scope_and_are_logged() {
    let fixture = Fixture::start().await;
    let config = |keys| format!("backends:\n- {{id: docs, {}, {keys}}}", fixture.address);
    let mut world = World::start(&config("")).await;
    let client = Stateless::new(&world.alice().await.1, json!({}));
    let completion = |name| json!({"ref": {"type": "ref/prompt", "name": name}, "argument": {"name": "a", "value": ""}});
    let requests = [
        ("prompts/get", json!({"name": "docs_test_simple_prompt"})),
        ("resources/read", json!({"uri": "test://template/7/data"})),
        ("completion/complete", completion("docs_test_simple_prompt")),
    ];
    for (method, params) in requests.clone() {
        assert_eq!(client.ask(method, params).await["error"]["code"], -32601, "{method}");
    }

    let keys = "published_prompts: ['test_simple_*'], \
        published_resources: ['test://static-text', 'test://template/*/data']";
    world.restart_with(&config(keys)).await;
    world.add_account("bob", &["read:other"]).await;
    let bob = Stateless::new(&world.agent("bob", "assistant").await, json!({}));
    for (method, list, key, only) in [
        ("prompts/list", "prompts", "name", "docs_test_simple_prompt"),
        ("resources/list", "resources", "uri", "test://static-text"),
        (
            "resources/templates/list",
            "resourceTemplates",
            "uriTemplate",
            "test://template/{id}/data",
        ),
    ] {
        assert_eq!(
            names(client.result(method, json!({})).await[list].as_array().unwrap(), key),
            [only]
        );
        assert_eq!(bob.result(method, json!({})).await[list], json!([]));
    }
    let expected = ["A simple prompt", "Data of test://template/7/data", "\\\"test_simple_prompt"];
    for ((method, params), expected) in requests.into_iter().zip(expected) {
        assert!(
            client.result(method, params.clone()).await.to_string().contains(expected),
            "{method}"
        );
        assert_eq!(
            Reply::to(bob.request(method, params)).await.refusal(),
            (403, "insufficient_scope")
        );
    }
    let hidden =
        ["static-binary", "template/../data", "template/%2e%2E/data", "template/a%2Fb/data"];
    let hidden = hidden.map(|path| ("resources/read", json!({"uri": format!("test://{path}")})));
    for (method, params) in hidden.into_iter().chain([
        ("prompts/get", json!({"name": "docs_test_prompt_with_image"})),
        ("completion/complete", completion("docs_test_prompt_with_image")),
    ]) {
        assert_eq!(client.ask(method, params).await["error"]["data"]["code"], "not_found");
    }
    let lists = "prompts/list resources/list resources/templates/list";
    let rest = "prompts/get resources/read completion/complete";
    assert_eq!(logged_reads(&world).await.join(" "), format!("{lists} {rest}"));
}

#[tokio::test]
async fn clients_of_both_eras_hear_of_a_newer_upstreams_changes() {
    let fixture = Fixture::start().await;
    changes_are_heard_until_the_token_ends(&fixture.address).await;
}

#[tokio::test]
async fn clients_of_both_eras_hear_of_an_older_upstreams_changes() {
    changes_are_heard_until_the_token_ends(&Fixture::on_stdio("2025-11-25")).await;
}

async fn changes_are_heard_until_the_token_ends(upstream: &str) {
    let (world, agent) = world(upstream).await;
    let address = free_address();
    let _replica = world.replica(address).await;
    let wanted = json!({"notifications": {
        "toolsListChanged": true, "promptsListChanged": true, "resourceSubscriptions": [WATCHED],
    }});
    let newer = Stateless::new(&agent, json!({})).request("subscriptions/listen", wanted);
    let older = InSession::open(&agent, json!({})).await;
    let mut streams = [Events::of(newer).await, older.notices().await];
    let elsewhere = InSession { agent: agent.at(address), ..older };
    let subscribe =
        |uri| Reply::to(elsewhere.send(&rpc("resources/subscribe", json!({"uri": uri}))));
    assert_eq!(subscribe(WATCHED).await.json["result"], json!({}));
    assert_eq!(subscribe("other://x").await.json["error"]["code"], -32002);

    for (tool, method) in [
        ("test_touch_resource", "resources/updated"),
        ("test_trigger_tool_change", "tools/list_changed"),
        ("test_trigger_prompt_change", "prompts/list_changed"),
    ] {
        // The upstream's own subscription may still be on its way.
        let change = async {
            loop {
                agent.result(tool, "{}").await;
                tokio::time::sleep(std::time::Duration::from_millis(300)).await;
            }
        };
        let heard = futures::future::join_all(streams.iter_mut().map(|it| it.notice(method)));
        tokio::select! { _ = heard => {}, () = change => {} }
    }
    assert!(names(&agent.tools().await, "name")[0].starts_with("added_"));

    let identity = &world.gateway().identity;
    let caller = identity.caller(&agent.token).await.unwrap();
    let revoked = AccountChange::TokenRevoked { token: caller.token().id };
    identity.change(Actor::Operator, caller.token().agent.person, revoked).await.unwrap();
    for stream in streams {
        stream.all().await;
    }
}
