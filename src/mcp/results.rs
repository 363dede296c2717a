//! Answers as MCP results. Their text repeats whatever their structured content says.

use countersign_aggregates::Refusal;
use rmcp::{
    ErrorData,
    model::{CallToolResult, ContentBlock, ResultType, ServerResult},
};
use serde_json::{Value, json};

use crate::{
    gateway::{
        Gateway,
        progress::Progress,
        records::{Answer, ResultRecord},
    },
    ledger::{Error, Fault},
    upstreams::mcp::ToolAnswer,
};

pub enum Failure {
    Ours(Error),
    /// To be answered as a JSON-RPC error, even for a tool.
    Protocol(ErrorData),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Ours(error)
    }
}

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Self {
        Self::Ours(refusal.into())
    }
}

impl From<Fault> for Failure {
    fn from(fault: Fault) -> Self {
        Self::Ours(fault.into())
    }
}

impl From<ErrorData> for Failure {
    fn from(error: ErrorData) -> Self {
        Self::Protocol(error)
    }
}

/// A `message` in the value leads the text.
pub fn structured(value: Value, is_error: bool) -> CallToolResult {
    let json = serde_json::to_string(&value).unwrap_or_default();
    let text = match value["message"].as_str() {
        Some(message) => [message, &json].join("\n"),
        None => json,
    };
    let mut result = CallToolResult::success(vec![ContentBlock::text(text)]);
    (result.structured_content, result.is_error) = (Some(value), Some(is_error));
    result
}

/// Some clients check even an error's structured content against the tool's output schema, so
/// there the code is in the text alone.
pub fn refusal(error: &Error, tool_promises_a_shape: bool) -> CallToolResult {
    let (code, message) = error.for_client();
    let mut result = structured(json!({"code": code, "message": message}), true);
    result.structured_content.take_if(|_| tool_promises_a_shape);
    result
}

pub fn protocol_error(error: Error) -> ErrorData {
    let (code, message) = error.for_client();
    let data = Some(json!({"code": code}));
    match error {
        Error::Refused(Refusal::NotFound("resource")) => {
            ErrorData::resource_not_found(message, data)
        }
        Error::Refused(
            Refusal::NotFound(_) | Refusal::InvalidRequest(_) | Refusal::InvalidArguments(_),
        ) => ErrorData::invalid_params(message, data),
        _ => ErrorData::internal_error(message, data),
    }
}

/// The answer to a read, as the upstream gave it.
pub fn relayed(answer: Answer) -> Result<ServerResult, ErrorData> {
    match answer {
        Answer::Mcp(ToolAnswer::Result(result)) => Ok(complete(result).into()),
        Answer::Mcp(ToolAnswer::InputRequired(asked)) => {
            Ok(ServerResult::InputRequiredResult(asked))
        }
        Answer::Mcp(ToolAnswer::Error(error)) => Err(error),
        other => Ok(structured(other.to_json(), !other.is_success()).into()),
    }
}

/// An older upstream leaves out what a newer client requires.
fn complete(mut result: CallToolResult) -> CallToolResult {
    result.result_type = Some(ResultType::COMPLETE);
    result
}

/// The upstream's own result once there is one, and until then where the proposal stands.
pub fn outcome(gateway: &Gateway, mut progress: Progress) -> CallToolResult {
    let is_tools =
        |it: &mut ResultRecord| matches!(it.answer, Some(Answer::Mcp(ToolAnswer::Result(_))));
    match progress.result.take_if(is_tools).and_then(|result| result.answer) {
        Some(Answer::Mcp(ToolAnswer::Result(mut result))) => {
            let standing = json!({"approval_id": progress.call.id(), "status": progress.status, "applied": progress.status.applied()});
            result.meta.get_or_insert_default().insert("countersign/proposal".into(), standing);
            complete(result)
        }
        _ => structured(progress.to_json(gateway), progress.has_failed()),
    }
}
