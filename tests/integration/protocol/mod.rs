//! MCP itself, through the gateway: both eras, on both sides.

mod bridge;
mod confirmation;
mod conformance;
mod fronting;
mod relay;
mod resends;
mod tasks;
mod wire;

use serde_json::{Value, json};

use crate::{
    outside::{
        driver::{Driver, SOURCES},
        mcp_client::{McpClient, Sdk},
        tool,
    },
    support::agent::Agent,
    transports::fake_mcp::{self, Era, FakeMcp, Reply},
};

/// `tests/outside/fixture_server.py`, over HTTP.
struct Fixture {
    /// The setting that reaches it.
    address: String,
    _server: Driver,
}

impl Fixture {
    async fn start() -> Self {
        let server = Driver::python("fixture_server");
        Self { address: format!("url: {}", server.ask(&json!({})).await.unwrap()), _server: server }
    }

    fn on_stdio(revision: &str) -> String {
        let script = format!("{SOURCES}/fixture_server.py");
        format!("command: {}", json!([tool("python/bin/python"), script, "--stdio", revision]))
    }

    /// Everything published under its own name, and every tool a read.
    fn config(address: &str) -> String {
        format!(
            "backends:\n- {{id: fixture, prefix: '', {address}, published_prompts: ['*'], \
             published_resources: ['test://**'], tool_rules: [{{match: '*', effect: read}}]}}\n"
        )
    }
}

/// A server with one tool, `edit`.
async fn editor(era: Era, reply: Reply) -> FakeMcp {
    FakeMcp::start(era, vec![fake_mcp::tool("edit")], move |_| reply.clone()).await
}

/// The backend `notes`, with any further keys.
fn backend(fake: &FakeMcp, keys: &str) -> String {
    format!("backends:\n- {{id: notes, url: '{}', {keys}}}\n", fake.url)
}

impl Agent {
    async fn sdk(&self, sdk: Sdk, mut options: Value) -> McpClient {
        (options["url"], options["token"]) =
            (json!(format!("{}/mcp", self.url)), json!(self.token));
        let connected = McpClient::try_connect_with(sdk, options).await;
        connected.unwrap_or_else(|error| panic!("{sdk:?}: {error}"))
    }
}

fn names<'a>(items: impl IntoIterator<Item = &'a Value>, key: &str) -> Vec<&'a str> {
    items.into_iter().map(|item| item[key].as_str().unwrap()).collect()
}

#[track_caller]
fn text(result: &Value) -> &str {
    result["content"][0]["text"].as_str().unwrap_or_else(|| panic!("no text in {result}"))
}
