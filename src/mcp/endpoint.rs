//! What happens to a request before and after the protocol: its token, its rate and its JSON.

use std::sync::{Arc, OnceLock};

use axum::{
    Router,
    body::Body,
    extract::{Request, State},
    http::header::ORIGIN,
    response::{IntoResponse, Response},
    routing::any,
};
use countersign_aggregates::{Refusal, ensure, scopes::Scopes};
use rmcp::transport::{
    StreamableHttpServerConfig, StreamableHttpService,
    streamable_http_server::session::never::NeverSessionManager,
};

use super::handler::Handler;
use crate::{
    gateway::{Gateway, strict_json},
    identity::Caller,
    web::{self, Problem},
};

type Service = StreamableHttpService<Handler, NeverSessionManager>;

/// What the handler needs to know of the HTTP request.
pub struct Exchange {
    pub caller: Caller,
    /// Why its JSON could be read in two ways.
    pub flaw: Option<String>,
    /// Set by the handler, to turn its answer into a 403 challenge.
    pub lacks: OnceLock<Scopes>,
}

pub fn router(gateway: Gateway) -> Router {
    // Every request needs a token, which a page that rebinds DNS does not have. So any Host will
    // do, and replicas work behind any proxy.
    let config = StreamableHttpServerConfig::default()
        .with_legacy_session_mode(false)
        .with_json_response(true)
        .disable_allowed_hosts();
    let handler = Handler(gateway.clone());
    let service = Service::new(move || Ok(handler.clone()), Arc::default(), config);
    Router::new().route("/mcp", any(serve)).with_state(Arc::new((gateway, service)))
}

async fn serve(State(shared): State<Arc<(Gateway, Service)>>, request: Request) -> Response {
    let (gateway, service) = &*shared;
    let answered = async {
        let (mut parts, body) = request.into_parts();
        let ours = parts.headers.get(ORIGIN).is_none_or(|origin| *origin == gateway.origin);
        ensure(ours, Refusal::CrossSiteRequest)?;
        let caller = web::authenticate_agent(gateway, &parts.headers).await?;
        let body = web::read_body(body).await?;
        let flaw = strict_json::check(&body).err().map(|error| error.to_string());
        let exchange = Arc::new(Exchange { caller, flaw, lacks: OnceLock::new() });
        parts.extensions.insert(exchange.clone());
        let response = service.handle(Request::from_parts(parts, Body::from(body))).await;
        match exchange.lacks.get() {
            Some(scopes) => Err(Problem::from(Refusal::InsufficientScope(scopes.clone()))),
            None => Ok(response.into_response()),
        }
    };
    answered.await.unwrap_or_else(|problem: Problem| web::challenge(gateway, problem))
}
