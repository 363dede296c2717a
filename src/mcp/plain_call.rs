//! Serves a tool call that needs nothing of the transport but its answer.
//!
//! rmcp starts a service, with three tasks and their channels, for every request. That buys
//! the relaying of an upstream's notices and the checks of the 2026 revision, so only such calls,
//! and any that it might refuse, go through it.

use std::sync::Arc;

use axum::{
    Json,
    http::{HeaderMap, Method, header, request::Parts},
    response::{IntoResponse, Response},
};
use rmcp::{
    model::{
        CallToolRequestMethod, CallToolRequestParams, JsonObject, JsonRpcVersion2_0,
        ProtocolVersion, RequestId, RequestMetaObject, ServerJsonRpcMessage,
    },
    transport::common::http_header::{
        EVENT_STREAM_MIME_TYPE, HEADER_LAST_EVENT_ID, HEADER_MCP_PROTOCOL_VERSION, JSON_MIME_TYPE,
    },
};
use serde::Deserialize;
use tokio_util::sync::CancellationToken;

use super::{client::Client, endpoint::Exchange, handler::Handler, session, tools};
use crate::gateway::{self, Gateway, Outliving};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PlainCall {
    #[serde(rename = "jsonrpc")]
    _version: JsonRpcVersion2_0,
    #[serde(rename = "method")]
    _method: CallToolRequestMethod,
    id: RequestId,
    params: Params,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Params {
    name: String,
    #[serde(default)]
    arguments: JsonObject,
    #[serde(default, rename = "_meta")]
    meta: RequestMetaObject,
}

impl PlainCall {
    pub async fn of(gateway: &Gateway, request: &Parts, body: &[u8]) -> Option<Self> {
        let is_usual = request.method == Method::POST && are_usual(&request.headers);
        let call: Self = is_usual.then(|| serde_json::from_slice(body).ok())??;
        let Params { name, meta, .. } = &call.params;
        let relays_notices = match gateway::own_tools().contains(&name.as_str()) {
            true => name == "resume_approval",
            false => gateway.current_catalog().await.ok()?.tools.get(name)?.is_read(),
        };
        let negotiates = meta.keys().any(|key| key.starts_with("io.modelcontextprotocol/"));
        (!relays_notices && !negotiates).then_some(call)
    }

    pub async fn answer(self, handler: Handler, exchange: Arc<Exchange>) -> Response {
        let Self { id, params: Params { name, arguments, meta }, .. } = self;
        let hung_up = CancellationToken::new();
        let _until_answered = hung_up.clone().drop_guard();
        let client = Client::without_peer(handler, exchange, meta, hung_up);
        let request = CallToolRequestParams::new(name).with_arguments(arguments);
        Json(match Outliving::new(async move { tools::call(&client, request).await }).await {
            Ok(mut result) => {
                result.strip_result_type_for_legacy_peer();
                result.strip_non_object_output_for_legacy_peer();
                ServerJsonRpcMessage::response(result, id)
            }
            Err(error) => ServerJsonRpcMessage::error(error, Some(id)),
        })
        .into_response()
    }
}

fn are_usual(headers: &HeaderMap) -> bool {
    let only = |name: &str| {
        let mut values = headers.get_all(name).iter();
        values.next().filter(|_| values.next().is_none())?.to_str().ok()
    };
    let accepted = only(header::ACCEPT.as_str()).unwrap_or_default().split(',').map(str::trim);
    let version = only(HEADER_MCP_PROTOCOL_VERSION);
    let mut known = ProtocolVersion::KNOWN_VERSIONS.iter();
    known.any(|it| Some(it.as_str()) == version && it.has_initialize())
        && accepted.eq([JSON_MIME_TYPE, EVENT_STREAM_MIME_TYPE])
        && only(header::CONTENT_TYPE.as_str()) == Some(JSON_MIME_TYPE)
        && headers.get_all(session::HEADER).iter().count() <= 1
        && !headers.contains_key(HEADER_LAST_EVENT_ID)
}
