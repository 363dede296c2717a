use std::{collections::HashSet, sync::Arc, time::Duration};

use countersign::upstreams::{
    exchange::Unanswered,
    mcp::{Listing, McpAddress, McpSettings, McpUpstream, ToolAnswer},
    secrets::Secrets,
};
use rmcp::model::JsonObject;
use serde_json::{Value, json};
use url::Url;

use super::{
    AWKWARD_ARGUMENTS, PATIENCE, TOKEN, ada, bearer, closed_port,
    fake_mcp::{Era, FakeMcp, Reply, tool},
    listing_where, object,
};

const ERAS: [Era; 2] = [Era::Stateless, Era::Sessions];

fn start(url: &Url, timeout: Duration) -> Arc<McpUpstream> {
    let address = McpAddress::Http { url: url.clone(), headers: bearer(), ca_file: None };
    let secrets = Secrets::default();
    McpUpstream::start(McpSettings { id: "fake".into(), address, timeout, secrets }).unwrap()
}

async fn always(era: Era, reply: Reply) -> (FakeMcp, Arc<McpUpstream>) {
    let fake = FakeMcp::start(era, vec![tool("edit")], move |_| reply.clone()).await;
    let upstream = start(&fake.url, PATIENCE);
    (fake, upstream)
}

async fn write(upstream: &McpUpstream) -> Result<ToolAnswer, Unanswered> {
    upstream.write("edit", JsonObject::new(), &ada()).await
}

#[tokio::test]
async fn schemas_arguments_and_results_arrive_unharmed() {
    let arguments: Value = serde_json::from_str(AWKWARD_ARGUMENTS).unwrap();
    let tools = vec![json!({"name": "edit", "inputSchema": {"const": arguments}})];
    for era in ERAS {
        let fake = FakeMcp::start(era, tools.clone(), |call| {
            let content = json!([{"type": "text", "text": "", "_meta": call.arguments}]);
            Reply::Result(json!({"content": content, "structuredContent": call.arguments}))
        });
        let fake = fake.await;
        let upstream = start(&fake.url, PATIENCE);
        assert_eq!(json!(upstream.refresh_tools().await.unwrap()), json!(tools));

        let answer = upstream.write("edit", object(arguments.clone()), &ada()).await.unwrap();
        let stored = serde_json::to_string(&answer).unwrap();
        let ToolAnswer::Result(result) = serde_json::from_str(&stored).unwrap() else { panic!() };
        assert_eq!(result.structured_content.unwrap().to_string(), AWKWARD_ARGUMENTS);
        assert_eq!(fake.calls()[0].meta["countersign/requester"], ada().requester);
    }
}

#[tokio::test]
async fn each_write_has_its_own_connection_and_mirrors_marked_arguments() {
    let region = json!({"type": "string", "x-mcp-header": "Region"});
    let tools = vec![json!({"name": "edit", "inputSchema": {"properties": {"region": region}}})];
    let fake = FakeMcp::start(Era::Stateless, tools, |_| Reply::text("done")).await;
    let upstream = start(&fake.url, PATIENCE);
    let arguments = object(json!({"region": "north"}));
    upstream.read("edit", arguments.clone()).await.unwrap();
    upstream.write("edit", arguments.clone(), &ada()).await.unwrap();
    upstream.write("edit", arguments, &ada()).await.unwrap();

    let calls = fake.calls();
    assert_eq!(calls.iter().map(|call| call.from).collect::<HashSet<_>>().len(), 3);
    assert_eq!(calls[1].headers["connection"], "close");
    assert_eq!(calls[1].headers["mcp-param-region"], "north");
    assert_eq!(calls[1].headers["authorization"], format!("Bearer {TOKEN}"));
}

#[tokio::test]
async fn a_write_with_no_clear_answer_is_sent_once() {
    let statuses = [307, 308, 500].map(Reply::Status);
    let others = [Reply::Close, Reply::Endless, Reply::Result(json!({"content": 7}))];
    for era in ERAS {
        for (case, reply) in statuses.iter().chain(&others).enumerate() {
            let (fake, upstream) = always(era, reply.clone()).await;
            let answer = write(&upstream).await;
            assert!(matches!(answer, Err(Unanswered::MaybeSent(_))), "{era:?} {case}: {answer:?}");
            assert_eq!(fake.calls().len(), 1, "{era:?} {case}");
        }
    }
}

#[tokio::test]
async fn refusals_and_requests_for_input_are_answers_and_are_not_repeated() {
    let more = json!({"resultType": "input_required", "requestState": "again"});
    for (reply, kind) in [
        (Reply::Error(-32602, "bad"), "error"),
        (Reply::Status(401), "error"),
        (Reply::Status(429), "error"),
        (Reply::Result(more), "input_required"),
    ] {
        let (fake, upstream) = always(Era::Stateless, reply).await;
        let answer = json!(write(&upstream).await.unwrap());
        assert!(answer.get(kind).is_some(), "{answer}");
        assert_eq!(fake.calls().len(), 1);
    }
}

#[tokio::test]
async fn a_404_after_applying_renews_the_session_without_a_second_send() {
    let fake = FakeMcp::start(Era::Sessions, vec![], |call| match &*call.tool {
        "edit" => Reply::Status(404),
        _ => Reply::text("read"),
    });
    let fake = fake.await;
    let upstream = start(&fake.url, PATIENCE);
    assert!(matches!(write(&upstream).await, Err(Unanswered::MaybeSent(_))));
    upstream.read("look", JsonObject::new()).await.unwrap();
    fake.expire_session();
    upstream.read("look", JsonObject::new()).await.unwrap();
    let tools: Vec<_> = fake.calls().into_iter().map(|call| call.tool).collect();
    assert_eq!(tools, ["edit", "look", "look"]);
}

#[tokio::test]
async fn a_call_that_hangs_times_out_and_blocks_no_other() {
    let fake = FakeMcp::start(Era::Stateless, vec![], |call| match &*call.tool {
        "edit" => Reply::Hang,
        _ => Reply::text("read"),
    });
    let fake = fake.await;
    let upstream = start(&fake.url, Duration::from_secs(3));
    listing_where(&upstream, |listing| matches!(listing, Listing::Up(_))).await;
    let (written, read) = tokio::join!(write(&upstream), async {
        fake.wait_for_calls(1).await;
        upstream.read("look", JsonObject::new()).await
    });
    assert_eq!(written.unwrap_err(), Unanswered::MaybeSent("no answer within 3s".into()));
    read.unwrap();
    assert_eq!(fake.calls().len(), 2);
}

#[tokio::test]
async fn nothing_is_sent_to_an_upstream_that_is_down_or_stopped() {
    let (url, _socket) = closed_port();
    let down = start(&url, PATIENCE);
    let answer = write(&down).await;
    assert!(
        matches!(&answer, Err(Unanswered::NotSent(why)) if why.contains("refused")),
        "{answer:?}"
    );
    assert!(matches!(*down.tools().borrow(), Listing::Down(_)));

    let (fake, stopped) = always(Era::Sessions, Reply::text("done")).await;
    stopped.ready().await.unwrap();
    stopped.stop().await;
    assert!(matches!(write(&stopped).await, Err(Unanswered::NotSent(_))));
    assert!(fake.calls().is_empty());
}

#[tokio::test]
async fn a_change_notice_refreshes_the_tools_and_only_a_change_notifies() {
    for era in ERAS {
        let (fake, upstream) = always(era, Reply::text("done")).await;
        for count in [1, 2, 3] {
            fake.set_tools((0..count).map(|number| tool(&format!("tool{number}"))).collect());
            let has_all = |listing: &_| matches!(listing, Listing::Up(all) if all.len() == count);
            listing_where(&upstream, has_all).await;
        }
        let listing = upstream.tools();
        upstream.refresh_tools().await.unwrap();
        assert!(!listing.has_changed().unwrap());
    }
}

#[tokio::test]
async fn echoed_credentials_are_hidden_in_tools_results_and_errors() {
    let tools = vec![json!({"name": "edit", "description": TOKEN, "inputSchema": {}})];
    let fake = FakeMcp::start(Era::Stateless, tools, |call| match &*call.tool {
        "edit" => Reply::text(call.headers["authorization"].to_str().unwrap()),
        _ => Reply::Error(-32602, TOKEN),
    });
    let fake = fake.await;
    let upstream = start(&fake.url, PATIENCE);
    let tools = upstream.refresh_tools().await.unwrap();
    assert_eq!(tools[0].description.as_deref(), Some("[redacted]"));
    let result = json!(write(&upstream).await.unwrap());
    assert_eq!(result["result"]["content"][0]["text"], "[redacted]");
    let error = json!(upstream.read("look", JsonObject::new()).await.unwrap());
    assert_eq!(error["error"]["message"], "[redacted]");
}
