//! Clients of each era that show every message.

use std::time::Duration;

use reqwest::{RequestBuilder, Response};
use serde_json::{Value, json};

use crate::support::{Reply, agent::Agent, http};

/// On revision 2026-07-28.
#[derive(Clone)]
pub struct Stateless {
    pub agent: Agent,
    pub capabilities: Value,
}

/// On revision 2025-11-25.
#[derive(Clone)]
pub struct InSession {
    pub agent: Agent,
    pub session: String,
}

/// The messages of an event stream.
pub struct Events(Response, String);

fn post(agent: &Agent, revision: &str, message: &Value) -> RequestBuilder {
    let request = http().post(format!("{}/mcp", agent.url)).bearer_auth(&agent.token).json(message);
    request
        .header("accept", "application/json, text/event-stream")
        .header("mcp-protocol-version", revision)
}

pub fn rpc(method: &str, params: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
}

pub fn initialize(capabilities: Value) -> Value {
    let client = json!({"name": "test", "version": "1"});
    rpc(
        "initialize",
        json!({"protocolVersion": "2025-11-25", "capabilities": capabilities, "clientInfo": client}),
    )
}

impl Stateless {
    pub fn new(agent: &Agent, capabilities: Value) -> Self {
        Self { agent: agent.clone(), capabilities }
    }

    pub fn request(&self, method: &str, mut params: Value) -> RequestBuilder {
        let meta = &mut params["_meta"];
        meta["io.modelcontextprotocol/protocolVersion"] = "2026-07-28".into();
        meta["io.modelcontextprotocol/clientCapabilities"] = self.capabilities.clone();
        let name = ["name", "uri", "taskId"].iter().find_map(|key| params[key].as_str());
        let request = post(&self.agent, "2026-07-28", &rpc(method, params.clone()));
        let request = request.header("mcp-method", method);
        name.into_iter().fold(request, |request, name| request.header("mcp-name", name))
    }

    /// The whole JSON-RPC response.
    pub async fn ask(&self, method: &str, params: Value) -> Value {
        Reply::to(self.request(method, params)).await.json
    }

    pub async fn result(&self, method: &str, params: Value) -> Value {
        let mut answer = self.ask(method, params).await;
        assert!(answer["result"].is_object(), "{answer}");
        answer["result"].take()
    }

    pub async fn call(&self, tool: &str, arguments: Value) -> Value {
        self.result("tools/call", json!({"name": tool, "arguments": arguments})).await
    }
}

impl InSession {
    pub async fn open(agent: &Agent, capabilities: Value) -> Self {
        let reply = Reply::to(post(agent, "2025-11-25", &initialize(capabilities))).await;
        let session = reply.headers["mcp-session-id"].to_str().unwrap().to_owned();
        Self { agent: agent.clone(), session }
    }

    pub fn send(&self, message: &Value) -> RequestBuilder {
        post(&self.agent, "2025-11-25", message).header("mcp-session-id", &self.session)
    }

    pub async fn notices(&self) -> Events {
        let request = http().get(format!("{}/mcp", self.agent.url)).bearer_auth(&self.agent.token);
        Events::of(request.header("mcp-session-id", &self.session)).await
    }
}

impl Events {
    pub async fn of(request: RequestBuilder) -> Self {
        let response = request.send().await.unwrap();
        if response.headers()["content-type"] != "text/event-stream" {
            panic!("this is no stream: {}", response.text().await.unwrap());
        }
        Self(response, String::new())
    }

    /// Nothing once the stream has ended.
    pub async fn next(&mut self) -> Option<Value> {
        let next = async {
            loop {
                while let Some(end) = self.1.find('\n') {
                    let line: String = self.1.drain(..=end).collect();
                    if let Some(Ok(message)) = line.strip_prefix("data:").map(serde_json::from_str)
                    {
                        return Some(message);
                    }
                }
                self.1 += &String::from_utf8_lossy(&self.0.chunk().await.unwrap()?);
            }
        };
        tokio::time::timeout(Duration::from_secs(60), next).await.expect("no message came")
    }

    pub async fn all(mut self) -> Vec<Value> {
        let mut all = Vec::new();
        while let Some(message) = self.next().await {
            all.push(message);
        }
        all
    }

    pub async fn notice(&mut self, method: &str) -> Value {
        loop {
            let mut message = self.next().await.expect("the stream ended");
            if message["method"] == format!("notifications/{method}") {
                return message["params"].take();
            }
        }
    }
}
