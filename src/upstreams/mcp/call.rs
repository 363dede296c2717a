//! Sends one `tools/call`, and says honestly what became of it.

use std::sync::Arc;

use rmcp::{
    ServiceError,
    model::{
        CallToolRequest, CallToolRequestParams, CallToolResult, ClientRequest, JsonObject,
        ServerResult,
    },
    service::PeerRequestOptions,
};
use tokio::time::{Instant, timeout_at};

use super::{ToolAnswer, connection::Connection, delivery::Delivery, remote};
use crate::upstreams::exchange::{Attribution, Unanswered};

/// A call with attribution is a real write.
pub async fn send(
    connection: Arc<Connection>,
    params: CallToolRequestParams,
    who: Option<&Attribution>,
    deadline: Instant,
) -> Result<ToolAnswer, Unanswered> {
    let delivery = Delivery::new(who.is_some());
    let mut request = CallToolRequest::new(params);
    request.extensions.insert(delivery.clone());
    let mut options = PeerRequestOptions::no_options();
    options.meta = who.map(|who| attribution(who).into());

    // In a task of its own, so that rmcp forgets the call at its deadline even if the caller left.
    let exchange = tokio::spawn(async move {
        let answer = match exchange(&connection, request, options, deadline).await {
            Ok(result) => tool_answer(result),
            Err(error) => refusal(&connection, error),
        };
        let secrets = &connection.endpoint.secrets;
        secrets.redact_typed(answer?).map_err(|_| "the answer could not be redacted".to_owned())
    });
    let answer = exchange.await.unwrap_or_else(|_| Err("the call was interrupted".to_owned()));
    answer.map_err(|cause| match delivery.withdraw() {
        true => Unanswered::NotSent(cause),
        false => Unanswered::MaybeSent(cause),
    })
}

fn attribution(who: &Attribution) -> JsonObject {
    [("proposal", &who.proposal), ("requester", &who.requester), ("client", &who.client)]
        .into_iter()
        .map(|(name, value)| (format!("countersign/{name}"), value.as_str().into()))
        .collect()
}

/// A bare request, because rmcp's `call_tool` repeats the call when more input is asked for.
async fn exchange(
    connection: &Connection,
    request: CallToolRequest,
    options: PeerRequestOptions,
    deadline: Instant,
) -> Result<ServerResult, ServiceError> {
    let request = ClientRequest::CallToolRequest(request);
    let queued = timeout_at(deadline, connection.peer.send_request_with_option(request, options));
    let timeout = connection.endpoint.timeout;
    let mut handle = queued.await.map_err(|_| ServiceError::Timeout { timeout })??;
    handle.options.timeout = Some(deadline.saturating_duration_since(Instant::now()));
    handle.await_response().await
}

fn tool_answer(result: ServerResult) -> Result<ToolAnswer, String> {
    match result {
        ServerResult::CallToolResult(result) => Ok(ToolAnswer::Result(result)),
        ServerResult::InputRequiredResult(result) => Ok(ToolAnswer::InputRequired(result)),
        ServerResult::EmptyResult(_) | ServerResult::TaskAckResult(_) => {
            Ok(ToolAnswer::Result(CallToolResult::default()))
        }
        _ => Err("the answer is not a tool result".to_owned()),
    }
}

/// The upstream's own refusal, or else why there is no answer.
fn refusal(connection: &Connection, error: ServiceError) -> Result<ToolAnswer, String> {
    // It may be the first sign of a server that hangs or has forgotten us.
    connection.signals.check_now.notify_one();
    let cause = connection.diagnose(&error);
    match error {
        _ if remote::is_expired_session(&error) => Err(cause),
        ServiceError::McpError(error) => Ok(ToolAnswer::Error(error)),
        _ => remote::http_refusal(&error).map(ToolAnswer::Error).ok_or(cause),
    }
}
