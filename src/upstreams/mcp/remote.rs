//! The transport to an MCP server over HTTP.

use std::{collections::HashMap, path::Path, sync::Arc, time::Duration};

use futures::{StreamExt, TryStreamExt};
use http::{HeaderName, HeaderValue, header};
use rmcp::{
    ServiceError,
    model::{ClientJsonRpcMessage, ErrorData},
    transport::{
        DynamicTransportError, StreamableHttpClientTransport,
        common::client_side_sse::BoxedSseResponse,
        streamable_http_client::{
            StreamableHttpClient, StreamableHttpClientTransportConfig, StreamableHttpError,
            StreamableHttpPostResponse, StreamableHttpResponseLimits,
        },
    },
};
use url::Url;

use super::delivery::Delivery;
use crate::upstreams::{
    exchange::ANSWER_BYTES_MAX,
    http::{Clients, header_map, never_left},
};

/// Further calls to one upstream wait their turn.
const CALLS_AT_ONCE_MAX: usize = 512;

type HttpError = StreamableHttpError<reqwest::Error>;
type Headers = HashMap<HeaderName, HeaderValue>;

pub struct Remote {
    sender: Sender,
    config: StreamableHttpClientTransportConfig,
}

impl Remote {
    pub fn new(
        url: &Url,
        headers: &[(String, String)],
        ca_file: Option<&Path>,
        timeout: Duration,
    ) -> anyhow::Result<Self> {
        let mut headers = header_map(headers)?;
        // The protocol fixes this one.
        headers.remove(header::ACCEPT);
        let headers = headers.iter().map(|(name, value)| (name.clone(), value.clone())).collect();
        let config = StreamableHttpClientTransportConfig::with_uri(url.as_str())
            .custom_headers(headers)
            .max_concurrent_requests(CALLS_AT_ONCE_MAX)
            // rmcp would send the call again in the new session.
            .reinit_on_expired_session(false);
        Ok(Self { sender: Sender(Clients::new(url, timeout, ca_file)?), config })
    }

    pub fn transport(&self) -> StreamableHttpClientTransport<Sender> {
        StreamableHttpClientTransport::with_client(self.sender.clone(), self.config.clone())
    }
}

/// Gives each write a connection of its own. It follows no redirect and never signs in again.
#[derive(Clone)]
pub struct Sender(Clients);

impl StreamableHttpClient for Sender {
    type Error = reqwest::Error;

    async fn post_message(
        &self,
        uri: Arc<str>,
        message: ClientJsonRpcMessage,
        session: Option<Arc<str>>,
        token: Option<String>,
        mut headers: Headers,
    ) -> Result<StreamableHttpPostResponse, HttpError> {
        let delivery = Delivery::of(&message);
        let mut client = &self.0.pooled;
        if let Some(delivery) = &delivery {
            delivery.claim()?;
            if delivery.is_write {
                client = &self.0.fresh;
                headers.insert(header::CONNECTION, HeaderValue::from_static("close"));
            }
        }
        let mut limits = StreamableHttpResponseLimits::default();
        limits.max_json_response_size = ANSWER_BYTES_MAX;
        limits.max_sse_event_size = ANSWER_BYTES_MAX;
        let posted = client
            .post_message_with_response_limits(uri, message, session, token, headers, limits)
            .await;
        if let (Some(delivery), Err(HttpError::Client(error))) = (&delivery, &posted)
            && never_left(error)
        {
            delivery.failed_to_connect();
        }
        match (posted.map_err(without_url)?, delivery.and_then(|delivery| delivery.tap)) {
            (StreamableHttpPostResponse::Sse(events, session), Some(tap)) => {
                let events = events
                    .inspect_ok(move |event| event.data.iter().for_each(|json| tap.overhear(json)));
                Ok(StreamableHttpPostResponse::Sse(events.boxed(), session))
            }
            (response, _) => Ok(response),
        }
    }

    async fn delete_session(
        &self,
        uri: Arc<str>,
        session: Arc<str>,
        token: Option<String>,
        headers: Headers,
    ) -> Result<(), HttpError> {
        self.0.pooled.delete_session(uri, session, token, headers).await.map_err(without_url)
    }

    async fn get_stream(
        &self,
        uri: Arc<str>,
        session: Option<Arc<str>>,
        last_event: Option<String>,
        token: Option<String>,
        headers: Headers,
    ) -> Result<BoxedSseResponse, HttpError> {
        let stream = self.0.pooled.get_stream(uri, session, last_event, token, headers);
        stream.await.map_err(without_url)
    }
}

/// Some servers take their key in the URL.
fn without_url(error: HttpError) -> HttpError {
    match error {
        HttpError::Client(error) => HttpError::Client(error.without_url()),
        other => other,
    }
}

fn http_error(error: &ServiceError) -> Option<&HttpError> {
    let ServiceError::TransportSend(transport) = error else { return None };
    transport.error.downcast_ref()
}

pub fn is_expired_session(error: &ServiceError) -> bool {
    match error {
        // When it fails to resume a stream, rmcp makes this up in the upstream's name.
        ServiceError::McpError(error) => error.message == "Session expired (HTTP 404)",
        _ => matches!(http_error(error), Some(HttpError::SessionExpired)),
    }
}

/// A 4xx answer with no JSON-RPC error in it is still the upstream's refusal.
pub fn http_refusal(error: &ServiceError) -> Option<ErrorData> {
    let status = match http_error(error)? {
        HttpError::AuthRequired(_) => "HTTP 401".to_owned(),
        HttpError::InsufficientScope(_) => "HTTP 403".to_owned(),
        HttpError::HttpStatus(error) => error.to_string(),
        HttpError::UnexpectedServerResponse(text) => text.to_string(),
        _ => return None,
    };
    let refusal = format!("the upstream refused the call with {status}");
    status.starts_with("HTTP 4").then(|| ErrorData::invalid_request(refusal, None))
}

pub fn describe(transport: &DynamicTransportError) -> String {
    transport.error.downcast_ref().map_or_else(|| transport.error.to_string(), describe_failure)
}

/// The cause alone; rmcp's own text names Rust types and hides what reqwest found.
pub fn describe_failure(error: &HttpError) -> String {
    match error {
        HttpError::Client(error) => crate::upstreams::http::describe(error),
        HttpError::AuthRequired(_) => "the credentials were refused (HTTP 401)".to_owned(),
        HttpError::InsufficientScope(lack) => {
            let scope = lack.required_scope.as_deref().unwrap_or_default();
            format!("the credentials lack the scope {scope:?} (HTTP 403)")
        }
        other => other.to_string(),
    }
}
