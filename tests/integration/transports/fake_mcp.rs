//! An MCP server over HTTP that records every call and misbehaves on request.

use std::{convert::Infallible, net::SocketAddr, sync::Arc};

use axum::{
    Json, Router,
    body::Body,
    extract::{ConnectInfo, DefaultBodyLimit, State},
    http::{HeaderMap, StatusCode},
    response::{IntoResponse, Response, Sse, sse::Event},
    routing::post,
};
use futures::{StreamExt, stream};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::{
    net::TcpListener,
    sync::{Notify, watch},
};
use tokio_util::task::AbortOnDropHandle;
use url::Url;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Era {
    /// 2026-07-28: no handshake and no session.
    Stateless,
    /// 2025-11-25, with a session.
    Sessions,
}

#[derive(Clone, Debug)]
pub struct Call {
    pub tool: String,
    pub arguments: Value,
    pub meta: Value,
    pub headers: HeaderMap,
    /// Differs from one TCP connection to the next.
    pub from: SocketAddr,
}

#[derive(Clone)]
pub enum Reply {
    /// Any JSON-RPC `result`.
    Result(Value),
    Error(i32, &'static str),
    /// This status with no body; a redirect points back at this server.
    Status(u16),
    Hang,
    /// Held back until it is notified.
    After(Arc<Notify>, Box<Reply>),
    /// Starts an event stream and ends it without an answer.
    Close,
    /// A JSON body that never ends.
    Endless,
}

impl Reply {
    pub fn text(text: &str) -> Self {
        Self::Result(json!({"content": [{"type": "text", "text": text}]}))
    }
}

/// A tool that accepts any object.
pub fn tool(name: &str) -> Value {
    json!({"name": name, "inputSchema": {"type": "object"}})
}

pub struct FakeMcp {
    pub url: Url,
    server: Arc<Server>,
    _task: AbortOnDropHandle<()>,
}

struct Server {
    era: Era,
    tools: watch::Sender<Vec<Value>>,
    calls: watch::Sender<Vec<Call>>,
    answer: Box<dyn Fn(&Call) -> Reply + Send + Sync>,
    session: Mutex<u32>,
}

impl FakeMcp {
    pub async fn start(
        era: Era,
        tools: Vec<Value>,
        answer: impl Fn(&Call) -> Reply + Send + Sync + 'static,
    ) -> Self {
        let server = Arc::new(Server {
            era,
            tools: watch::Sender::new(tools),
            calls: watch::Sender::default(),
            answer: Box::new(answer),
            session: Mutex::default(),
        });
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/mcp", listener.local_addr().unwrap()).parse().unwrap();
        let app = Router::new()
            .route("/mcp", post(handle).get(session_stream))
            .layer(DefaultBodyLimit::disable())
            .with_state(server.clone())
            .into_make_service_with_connect_info::<SocketAddr>();
        let task = tokio::spawn(async { axum::serve(listener, app).await.unwrap() });
        Self { url, server, _task: AbortOnDropHandle::new(task) }
    }

    /// Replaces the list, and sends a change notice.
    pub fn set_tools(&self, tools: Vec<Value>) {
        self.server.tools.send_replace(tools);
    }

    pub fn calls(&self) -> Vec<Call> {
        self.server.calls.borrow().clone()
    }

    pub async fn wait_for_calls(&self, count: usize) {
        self.server.calls.subscribe().wait_for(|calls| calls.len() >= count).await.unwrap();
    }

    /// From now on the current session gets 404.
    pub fn expire_session(&self) {
        *self.server.session.lock() += 1;
    }
}

async fn handle(
    State(server): State<Arc<Server>>,
    ConnectInfo(from): ConnectInfo<SocketAddr>,
    headers: HeaderMap,
    Json(message): Json<Value>,
) -> Response {
    let (id, params) = (&message["id"], &message["params"]);
    let session = server.session.lock().to_string();
    if headers.get("mcp-session-id").is_some_and(|given| *given != session) {
        return StatusCode::NOT_FOUND.into_response();
    }
    let capabilities = json!({"tools": {"listChanged": true}});
    let reply = match (message["method"].as_str().unwrap(), server.era) {
        _ if id.is_null() => Reply::Status(202),
        ("server/discover", Era::Stateless) => Reply::Result(json!({
            "resultType": "complete", "supportedVersions": ["2026-07-28"],
            "capabilities": capabilities, "ttlMs": 0, "cacheScope": "private",
        })),
        ("initialize", Era::Sessions) => {
            let result = Reply::Result(json!({
                "protocolVersion": "2025-11-25", "capabilities": capabilities,
                "serverInfo": {"name": "fake", "version": "1"},
            }));
            return ([("mcp-session-id", session)], respond(id, result).await).into_response();
        }
        ("subscriptions/listen", Era::Stateless) => return notices(&server, Some(id)),
        // The long lifetime shows up a client that caches.
        ("tools/list", _) => Reply::Result(json!({
            "tools": *server.tools.borrow(), "ttlMs": 600_000, "cacheScope": "private",
        })),
        ("tools/call", _) => {
            let tool = params["name"].as_str().unwrap().to_owned();
            let (arguments, meta) = (params["arguments"].clone(), params["_meta"].clone());
            let call = Call { tool, arguments, meta, headers, from };
            let reply = (server.answer)(&call);
            server.calls.send_modify(|calls| calls.push(call));
            reply
        }
        _ => Reply::Error(-32601, "no such method"),
    };
    respond(id, reply).await
}

async fn respond(id: &Value, reply: Reply) -> Response {
    match reply {
        Reply::Result(result) => {
            Json(json!({"jsonrpc": "2.0", "id": id, "result": result})).into_response()
        }
        Reply::Error(code, message) => {
            let error = json!({"code": code, "message": message});
            Json(json!({"jsonrpc": "2.0", "id": id, "error": error})).into_response()
        }
        Reply::Status(status) => {
            (StatusCode::from_u16(status).unwrap(), [("location", "/mcp")]).into_response()
        }
        Reply::After(release, reply) => {
            release.notified().await;
            Box::pin(respond(id, *reply)).await
        }
        Reply::Hang => std::future::pending().await,
        Reply::Close => ([("content-type", "text/event-stream")], ": bye\n\n").into_response(),
        Reply::Endless => {
            let spaces = stream::repeat(Ok::<_, Infallible>(vec![b' '; 1 << 16]));
            ([("content-type", "application/json")], Body::from_stream(spaces)).into_response()
        }
    }
}

async fn session_stream(State(server): State<Arc<Server>>) -> Response {
    notices(&server, None)
}

/// Opens with a notice, so that a change just before the stream is not missed.
fn notices(server: &Server, subscription: Option<&Value>) -> Response {
    let meta =
        subscription.map_or(json!({}), |id| json!({"io.modelcontextprotocol/subscriptionId": id}));
    let acknowledged = subscription.map(|_| {
        let params = json!({"_meta": meta, "notifications": {"toolsListChanged": true}});
        json!({"jsonrpc": "2.0", "method": "notifications/subscriptions/acknowledged", "params": params})
    });
    let notice = json!({
        "jsonrpc": "2.0", "method": "notifications/tools/list_changed", "params": {"_meta": meta},
    });
    let mut tools = server.tools.subscribe();
    tools.mark_changed();
    let changes =
        stream::unfold(tools, |mut tools| async { Some((tools.changed().await.ok()?, tools)) });
    let messages = stream::iter(acknowledged).chain(changes.map(move |()| notice.clone()));
    Sse::new(messages.map(|message| Event::default().json_data(message))).into_response()
}
