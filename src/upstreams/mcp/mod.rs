//! Calls an MCP server, over stdio or HTTP, in either era of the protocol.

mod call;
mod changes;
mod child;
mod connection;
mod delivery;
mod lists;
mod onlooker;
mod remote;
mod supervisor;

use std::{path::PathBuf, sync::Arc, time::Duration};

use rmcp::model::{
    CallToolRequest, CallToolRequestParams, CallToolResult, ClientRequest, ErrorData,
    InputRequiredResult, JsonObject, Tool,
};
use serde::{Deserialize, Serialize};
use tokio::{sync::watch, time::Instant};
use tokio_util::sync::DropGuard;
use url::Url;

pub use self::{
    call::Answered,
    changes::{Change, Changes, Watch},
    lists::Listed,
    onlooker::{Notice, Onlooker, Round},
    remote::{Remote, describe_failure},
};
use self::{call::Purpose, connection::Endpoint, supervisor::Supervisor};
use super::{
    exchange::{Attribution, Unanswered},
    secrets::Secrets,
};

pub struct McpSettings {
    pub id: String,
    pub address: McpAddress,
    /// Bounds a whole call, any wait for a connection included.
    pub timeout: Duration,
    /// Credentials among the address's `env` or `headers` are added to these.
    pub secrets: Secrets,
}

#[derive(Clone)]
pub enum McpAddress {
    Stdio { command: Vec<String>, env: Vec<(String, String)>, cwd: PathBuf },
    Http { url: Url, headers: Vec<(String, String)>, ca_file: Option<PathBuf> },
}

/// What is known of an upstream's tools. A reconnection that succeeds does not show as `Down`.
#[derive(Clone, Debug, PartialEq)]
pub enum Listing {
    Connecting,
    Down(String),
    Up(Arc<Vec<Tool>>),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ToolAnswer {
    Result(CallToolResult),
    /// A JSON-RPC error, or an HTTP 4xx refusal put in that form.
    Error(ErrorData),
    InputRequired(InputRequiredResult),
}

/// One MCP server, kept connected until it is stopped or dropped.
pub struct McpUpstream {
    supervisor: Arc<Supervisor>,
    _stop_on_drop: DropGuard,
}

impl McpUpstream {
    /// Returns at once, and connects in the background.
    pub fn start(settings: McpSettings) -> anyhow::Result<Arc<Self>> {
        let supervisor = Supervisor::start(Endpoint::new(settings)?);
        let _stop_on_drop = supervisor.stopping.clone().drop_guard();
        Ok(Arc::new(Self { supervisor, _stop_on_drop }))
    }

    pub fn tools(&self) -> watch::Receiver<Listing> {
        self.supervisor.listing.subscribe()
    }

    /// Lists the tools now, and publishes them to [`Self::tools`].
    pub async fn refresh_tools(&self) -> Result<Arc<Vec<Tool>>, Unanswered> {
        let connection = self.supervisor.connection().await?;
        let listed = match self.supervisor.refresh(&connection).await {
            Err(_) if connection.is_lost() => {
                self.supervisor.refresh(&*self.supervisor.connection().await?).await
            }
            listed => listed,
        };
        listed.map_err(Unanswered::MaybeSent)
    }

    /// Waits briefly for a connection, so that a write which follows goes out at once.
    pub async fn ready(&self) -> Result<(), Unanswered> {
        self.supervisor.connection().await.map(drop)
    }

    pub fn changes(&self) -> &Changes {
        &self.supervisor.endpoint.changes
    }

    /// Its prompts, its resources or its resource templates.
    pub async fn list<T: Listed>(&self) -> Result<Vec<T>, Unanswered> {
        self.supervisor.connection().await?.list().await.map_err(Unanswered::MaybeSent)
    }

    /// Calls a tool that changes nothing.
    pub async fn read(&self, tool: &str, arguments: JsonObject) -> Result<ToolAnswer, Unanswered> {
        self.ask(tool_call(tool, arguments), None).await?.try_into()
    }

    /// Any request that changes nothing. It is sent a second time only if its session had expired.
    pub async fn ask(
        &self,
        request: ClientRequest,
        onlooker: Option<&Onlooker>,
    ) -> Result<Answered, Unanswered> {
        let (deadline, purpose) = (self.deadline(), Purpose::Read(onlooker));
        let connection = self.supervisor.connection().await?;
        match call::send(connection.clone(), request.clone(), purpose, deadline).await {
            Err(first) if connection.session_has_expired() && Instant::now() < deadline => {
                let Ok(renewed) = self.supervisor.connection().await else { return Err(first) };
                call::send(renewed, request, purpose, deadline).await.map_err(|_| first)
            }
            answered => answered,
        }
    }

    /// Sends a real write, at most once.
    pub async fn write(
        &self,
        tool: &str,
        arguments: JsonObject,
        who: &Attribution,
    ) -> Result<ToolAnswer, Unanswered> {
        let deadline = self.deadline();
        let connection = self.supervisor.connection().await?;
        call::send(connection, tool_call(tool, arguments), Purpose::Write(who), deadline)
            .await?
            .try_into()
    }

    /// Refuses new calls, lets those under way end, then closes the session or ends the child.
    pub async fn stop(&self) {
        self.supervisor.stopping.cancel();
        self.supervisor.endpoint.tasks.close();
        self.supervisor.endpoint.tasks.wait().await;
    }

    fn deadline(&self) -> Instant {
        Instant::now() + self.supervisor.endpoint.timeout
    }
}

fn tool_call(tool: &str, arguments: JsonObject) -> ClientRequest {
    let params = CallToolRequestParams::new(tool.to_owned()).with_arguments(arguments);
    CallToolRequest::new(params).into()
}
