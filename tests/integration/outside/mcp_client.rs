//! The official MCP clients, over streamable HTTP. Each checks results against `outputSchema`.

use serde_json::{Value, json};

use super::driver::{Driver, outcome};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sdk {
    /// `mcp`, on revision 2026-07-28.
    Python,
    /// `@modelcontextprotocol/client`, on revision 2026-07-28.
    TypeScript,
    /// `@modelcontextprotocol/sdk`, on revision 2025-11-25.
    TypeScript2025,
}

impl Sdk {
    pub const ALL: [Self; 3] = [Self::Python, Self::TypeScript, Self::TypeScript2025];
}

pub struct McpClient {
    /// The revision that client and server settled on.
    pub revision: String,
    driver: Driver,
}

impl McpClient {
    pub async fn connect(sdk: Sdk, url: &str, token: &str) -> Self {
        Self::try_connect(sdk, url, token).await.unwrap_or_else(|error| panic!("{sdk:?}: {error}"))
    }

    pub async fn try_connect(sdk: Sdk, url: &str, token: &str) -> Result<Self, String> {
        Self::try_connect_with(sdk, json!({"url": url, "token": token})).await
    }

    /// Beside `url` and `token`: `answer`, which its person gives to every question, and `bridge`,
    /// the program whose `stdio` command it connects through.
    pub async fn try_connect_with(sdk: Sdk, mut connection: Value) -> Result<Self, String> {
        let driver = match sdk {
            Sdk::Python => Driver::python("mcp_client"),
            Sdk::TypeScript => Driver::typescript("mcp_client", "client"),
            Sdk::TypeScript2025 => Driver::typescript("mcp_client", "sdk"),
        };
        connection["do"] = "connect".into();
        let revision = driver.ask(&connection).await?;
        // A client validates the results of only those tools that it has listed.
        driver.ask(&json!({"do": "list"})).await?;
        Ok(Self { revision: revision.as_str().unwrap_or_default().to_owned(), driver })
    }

    /// What its person has been asked so far.
    pub async fn questions(&self) -> Vec<String> {
        serde_json::from_value(self.driver.ask(&json!({"do": "questions"})).await.unwrap()).unwrap()
    }

    pub async fn list_tools(&self) -> Vec<Value> {
        let tools = self.driver.ask(&json!({"do": "list"})).await.unwrap();
        tools.as_array().unwrap().clone()
    }

    /// The whole result: `content`, `structuredContent` and `isError`.
    pub async fn call(&self, tool: &str, arguments: Value) -> Value {
        self.try_call(tool, arguments).await.unwrap_or_else(|error| panic!("{tool}: {error}"))
    }

    /// The error is what the client raised: a protocol error, or a result that it refused.
    pub async fn try_call(&self, tool: &str, arguments: Value) -> Result<Value, String> {
        self.call_in_parallel(1, tool, arguments).await.remove(0)
    }

    pub async fn call_in_parallel(
        &self,
        times: usize,
        tool: &str,
        arguments: Value,
    ) -> Vec<Result<Value, String>> {
        let calls = vec![json!({"name": tool, "arguments": arguments}); times];
        let replies = self.driver.ask(&json!({"do": "call", "calls": calls})).await.unwrap();
        replies.as_array().unwrap().iter().map(outcome).collect()
    }
}
