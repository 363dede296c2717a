//! What happens to a request before and after the protocol: its token, its rate and its JSON.

use std::sync::{Arc, OnceLock};

use axum::{
    Router,
    body::Body,
    extract::{Request, State},
    http::{HeaderMap, HeaderValue, Method, StatusCode, header::ORIGIN},
    response::{IntoResponse, Response},
    routing::any,
};
use countersign_aggregates::{Id, Refusal, ensure, scopes::Scopes};
use futures::FutureExt;
use rmcp::transport::{
    StreamableHttpServerConfig, StreamableHttpService,
    streamable_http_server::session::never::NeverSessionManager,
};
use serde_json::Value;
use tokio::sync::mpsc;

use super::{
    handler::Handler,
    mailbox::Mailbox,
    plain_call::PlainCall,
    session::{self, Session},
    streams,
};
use crate::{
    gateway::{self, Gateway, strict_json},
    identity::Caller,
    web::{self, Problem},
};

type Service = StreamableHttpService<Handler, NeverSessionManager>;

/// What the handler needs to know of the HTTP request.
pub struct Exchange {
    pub caller: Caller,
    pub session: Option<Session>,
    /// Takes JSON-RPC requests for a client that can be asked, and sends them ahead of the response.
    pub questions: Option<mpsc::Sender<Value>>,
    /// Why its JSON could be read in two ways.
    pub flaw: Option<String>,
    /// Set by the handler, to turn its answer into a 403 challenge.
    pub lacks: OnceLock<Scopes>,
    /// Set by the handler, when it answers `initialize`.
    pub opens: OnceLock<Session>,
}

pub fn router(gateway: Gateway) -> Router {
    // Every request needs a token, which a page that rebinds DNS does not have. So any Host will
    // do, and replicas work behind any proxy.
    let config = StreamableHttpServerConfig::default()
        .with_legacy_session_mode(false)
        .with_json_response(true)
        .disable_allowed_hosts();
    let handler = Handler { mailbox: Arc::new(Mailbox::new(gateway.clone())), gateway };
    let template = handler.clone();
    let service = Service::new(move || Ok(template.clone()), Arc::default(), config);
    Router::new().route("/mcp", any(serve)).with_state(Arc::new((handler, service)))
}

async fn serve(State(shared): State<Arc<(Handler, Service)>>, request: Request) -> Response {
    let (handler, service) = &*shared;
    let answered = answer(handler, service, request).await;
    answered.unwrap_or_else(|problem| web::challenge(&handler.gateway, problem))
}

async fn answer(
    handler: &Handler,
    service: &Service,
    request: Request,
) -> Result<Response, Problem> {
    let (gateway, (mut parts, body)) = (&handler.gateway, request.into_parts());
    let ours = parts.headers.get(ORIGIN).is_none_or(|origin| *origin == gateway.origin);
    ensure(ours, Refusal::CrossSiteRequest)?;
    let caller = web::authenticate_agent(gateway, &parts.headers).await?;
    let session = Session::of(&parts.headers);
    if let Some(session) = session.filter(|_| parts.method == Method::GET) {
        return Ok(Box::pin(streams::notices(handler.clone(), caller, session)).await?);
    }
    let body = web::read_body(body).await?;
    let can_be_asked = session.is_some_and(|it| it.can_be_asked());
    if can_be_asked && let Some((question, reply)) = as_reply(&body) {
        Box::pin(handler.mailbox.send(&caller, question, &reply)).await?;
        return Ok(StatusCode::ACCEPTED.into_response());
    }
    if let Some(name) = upstream_tool(&parts.headers) {
        // rmcp looks the tool up without waiting. A failure shows when the call is handled.
        Box::pin(gateway.tool(name)).await.ok();
    }
    let flaw = strict_json::check(&body).err().map(|error| error.to_string());
    let (lacks, opens) = (OnceLock::new(), OnceLock::new());
    let (questions, asked) = can_be_asked.then(|| mpsc::channel(1)).unzip();
    let exchange = Arc::new(Exchange { caller, session, questions, flaw, lacks, opens });
    let response = match PlainCall::of(gateway, &parts, &body).await {
        Some(call) => call.answer(handler.clone(), exchange.clone()).boxed(),
        None => {
            parts.extensions.insert(exchange.clone());
            let (service, request) =
                (service.clone(), Request::from_parts(parts, Body::from(body)));
            async move { service.handle(request).await.into_response() }.boxed()
        }
    };
    let mut response = match asked {
        Some(asked) => streams::with_questions(response, asked).await,
        None => response.await,
    };
    if let Some(scopes) = exchange.lacks.get() {
        return Err(Refusal::InsufficientScope(scopes.clone()).into());
    }
    let opened = exchange.opens.get().and_then(|it| HeaderValue::try_from(it.to_string()).ok());
    response.headers_mut().extend(opened.map(|id| (session::HEADER, id)));
    Ok(response)
}

/// A client's reply to a question of ours, and which question that was.
fn as_reply(body: &[u8]) -> Option<(Id, Value)> {
    let message = strict_json::parse::<Value>(body).ok().filter(|it| it.get("method").is_none())?;
    Some((message["id"].as_str()?.parse().ok()?, message))
}

fn upstream_tool(headers: &HeaderMap) -> Option<&str> {
    let name = headers.get("mcp-name")?.to_str().ok()?;
    (!gateway::own_tools().contains(&name) && headers.get("mcp-method")? == "tools/call")
        .then_some(name)
}
