//! An agent that speaks plain JSON-RPC to `/mcp`.

use serde_json::{Value, json};

use super::{Reply, http};

#[derive(Clone)]
pub struct Agent {
    pub url: String,
    pub token: String,
}

impl Agent {
    pub fn request(&self, body: String) -> reqwest::RequestBuilder {
        let request = http().post(format!("{}/mcp", self.url)).bearer_auth(&self.token).body(body);
        request
            .header("content-type", "application/json")
            .header("accept", "application/json, text/event-stream")
            .header("mcp-protocol-version", "2025-11-25")
    }

    /// `arguments` is JSON text, which may be something that no `Value` can hold.
    pub fn call_request(
        &self,
        tool: &str,
        arguments: impl std::fmt::Display,
    ) -> reqwest::RequestBuilder {
        let params = format!(r#"{{"name":{},"arguments":{arguments}}}"#, json!(tool));
        self.request(format!(
            r#"{{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{params}}}"#
        ))
    }

    pub async fn reply(&self, tool: &str, arguments: impl std::fmt::Display) -> Reply {
        Reply::to(self.call_request(tool, arguments)).await
    }

    /// The whole result of a call that got one.
    pub async fn result(&self, tool: &str, arguments: impl std::fmt::Display) -> Value {
        let mut answer = self.reply(tool, arguments).await.ok();
        assert!(answer["result"].is_object(), "{answer}");
        answer["result"].take()
    }

    /// Its structured content, whether it is a refusal or not.
    pub async fn call(&self, tool: &str, arguments: impl std::fmt::Display) -> Value {
        self.result(tool, arguments).await["structuredContent"].take()
    }

    pub async fn tools(&self) -> Vec<Value> {
        let list = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/list"});
        Reply::to(self.request(list.to_string())).await.ok()["result"]["tools"]
            .as_array()
            .unwrap()
            .clone()
    }

    /// Calls a tool whose only argument is the id of this proposal.
    pub async fn about(&self, tool: &str, proposal: &Value) -> Value {
        self.call(tool, json!({"approval_id": id(proposal)})).await
    }

    pub async fn status(&self, proposal: &Value) -> String {
        let answer = self.about("approval_status", proposal).await;
        answer["status"].as_str().unwrap_or_else(|| panic!("{answer}")).to_owned()
    }

    /// The same agent, at another replica.
    pub fn at(&self, address: std::net::SocketAddr) -> Self {
        Self { url: format!("http://{address}"), ..self.clone() }
    }
}

#[track_caller]
pub fn id(proposal: &Value) -> &str {
    proposal["approval_id"].as_str().unwrap_or_else(|| panic!("this is no proposal: {proposal}"))
}
