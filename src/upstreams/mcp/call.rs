//! Sends one request, and says honestly what became of it.

use std::sync::Arc;

use rmcp::{
    ErrorData, ServiceError,
    model::{CallToolResult, ClientRequest, GetExtensions, JsonObject, ServerResult},
    service::PeerRequestOptions,
};
use tokio::time::{Instant, timeout_at};

use super::{Onlooker, ToolAnswer, connection::Connection, delivery::Delivery, remote};
use crate::upstreams::exchange::{Attribution, Unanswered};

/// The upstream's result, or its own refusal.
pub type Answered = Result<ServerResult, ErrorData>;

#[derive(Clone, Copy)]
pub enum Purpose<'a> {
    Read(Option<&'a Onlooker>),
    Write(&'a Attribution),
}

pub async fn send(
    connection: Arc<Connection>,
    mut request: ClientRequest,
    purpose: Purpose<'_>,
    deadline: Instant,
) -> Result<Answered, Unanswered> {
    let mut options = PeerRequestOptions::no_options();
    let delivery = match purpose {
        Purpose::Write(who) => {
            options.meta = Some(attribution(who).into());
            Delivery::new(
                true,
                who.onlooker.as_ref().map(|it| it.tap(&connection.endpoint.secrets)),
            )
        }
        Purpose::Read(onlooker) => {
            options.meta = onlooker.filter(|_| connection.is_stateless()).map(Onlooker::meta);
            Delivery::new(false, onlooker.map(|it| it.tap(&connection.endpoint.secrets)))
        }
    };
    request.extensions_mut().insert(delivery.clone());

    // In a task of its own, so that rmcp forgets the call at its deadline even if the caller left.
    let exchange = tokio::spawn(async move {
        let answer = match exchange(&connection, request, options, deadline).await {
            Ok(result) => Ok(result),
            Err(error) => Err(refusal(&connection, error)?),
        };
        let secrets = &connection.endpoint.secrets;
        secrets.redact_typed(answer).map_err(|_| "the answer could not be redacted".to_owned())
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
    request: ClientRequest,
    options: PeerRequestOptions,
    deadline: Instant,
) -> Result<ServerResult, ServiceError> {
    let queued = timeout_at(deadline, connection.peer.send_request_with_option(request, options));
    let timeout = connection.endpoint.timeout;
    let mut handle = queued.await.map_err(|_| ServiceError::Timeout { timeout })??;
    handle.options.timeout = Some(deadline.saturating_duration_since(Instant::now()));
    handle.await_response().await
}

impl TryFrom<Answered> for ToolAnswer {
    type Error = Unanswered;

    fn try_from(answered: Answered) -> Result<Self, Unanswered> {
        match answered {
            Ok(ServerResult::CallToolResult(result)) => Ok(Self::Result(result)),
            Ok(ServerResult::InputRequiredResult(result)) => Ok(Self::InputRequired(result)),
            Ok(ServerResult::EmptyResult(_) | ServerResult::TaskAckResult(_)) => {
                Ok(Self::Result(CallToolResult::default()))
            }
            Ok(_) => Err(Unanswered::MaybeSent("the answer is not a tool result".to_owned())),
            Err(error) => Ok(Self::Error(error)),
        }
    }
}

/// The upstream's own refusal, or else why there is no answer.
fn refusal(connection: &Connection, error: ServiceError) -> Result<ErrorData, String> {
    // It may be the first sign of a server that hangs or has forgotten us.
    connection.signals.check_now.notify_one();
    let cause = connection.diagnose(&error);
    match error {
        _ if remote::is_expired_session(&error) => Err(cause),
        ServiceError::McpError(error) => Ok(error),
        _ => remote::http_refusal(&error).ok_or(cause),
    }
}
