//! Asks the person through their client, so that a confirmation does not rest on the model's word.

use countersign_aggregates::{
    Id, Mode, Refusal, ensure,
    group::{Call, Status},
};
use rmcp::{
    ErrorData,
    model::{InputRequiredResult, ServerResult},
};

use serde_json::json;

use super::{
    client::Client,
    results::{Failure, outcome},
};
use crate::{
    gateway::{confirm::Shown, progress::Progress},
    upstreams::mcp::Round,
};

const KEY: &str = "confirm";

/// `confirm_action`. It counts as the person's word only from a client that cannot ask them.
pub async fn confirm(client: &Client, id: Id) -> Result<ServerResult, Failure> {
    let (gateway, caller) = (&client.gateway, client.caller());
    if !client.can_ask_its_person() {
        return Ok(outcome(gateway, gateway.confirm(caller, id).await?).into());
    }
    let progress = gateway.progress(caller.actor(), id).await?;
    ensure(progress.call.mode == Mode::Confirm, Refusal::WrongMode)?;
    if progress.status == Status::Pending && !progress.call.draft_passed() {
        gateway.draft_again(caller.actor(), id).await?;
    }
    start(client, gateway.resume(caller, id).await?).await
}

pub async fn start(client: &Client, progress: Progress) -> Result<ServerResult, Failure> {
    client.see_through(ask(client, progress).await?, |round| answered(client, round)).await
}

/// The question, if the proposal waits for one. It covers every call of the group that does.
async fn ask(client: &Client, progress: Progress) -> Result<ServerResult, Failure> {
    let (gateway, id) = (&client.gateway, progress.call.id());
    if progress.status != Status::Pending || !progress.call.draft_passed() {
        return Ok(outcome(gateway, progress).into());
    }
    let history = gateway.proposal_history(client.caller().actor(), id).await?;
    let mut shown = Shown { proposal: id, group: history.group.id, calls: Vec::new() };
    let awaits = |call: &&Call| call.mode == Mode::Confirm && call.draft_passed();
    let mut message = "Your agent asks you to confirm:".to_owned();
    for call in history.group.with_status(Status::Pending).filter(awaits) {
        let summary = gateway.progress_in(&history, call.id()).await?.summary();
        let changed =
            if call.changed { " (the data has changed since it was proposed)" } else { "" };
        message += &format!("\n\n{}{changed}", visible(&summary));
        shown.calls.push(call.seen());
    }
    if shown.calls.is_empty() {
        return Ok(outcome(gateway, gateway.progress_in(&history, id).await?).into());
    }
    let field = json!({"type": "boolean", "title": "Send it", "default": false});
    let schema = json!({"type": "object", "properties": {KEY: field}, "required": [KEY]});
    let params = json!({"mode": "form", "message": message, "requestedSchema": schema});
    let requests = json!({KEY: {"method": "elicitation/create", "params": params}});
    let requests = serde_json::from_value(requests)
        .map_err(|error| ErrorData::internal_error(error.to_string(), None))?;
    let state = gateway.ledger.keys().seal_ticket(&purpose(client), &shown);
    Ok(ServerResult::InputRequiredResult(InputRequiredResult::new(Some(requests), Some(state))))
}

pub async fn answered(client: &Client, round: Round) -> Result<ServerResult, Failure> {
    let (gateway, caller) = (&client.gateway, client.caller());
    let shown = round.state.and_then(|it| gateway.ledger.keys().open_ticket(&purpose(client), &it));
    let shown: Shown = shown.ok_or_else(Round::foreign_state)?;
    let answer = round.responses.and_then(|mut all| all.remove(KEY)).unwrap_or_default();
    let agrees = match (answer["action"].as_str(), answer["content"][KEY].as_bool()) {
        (Some("accept"), Some(agrees)) => agrees,
        (Some("decline"), _) => false,
        // They closed the question, and so decided nothing.
        (Some("cancel"), _) => {
            return Ok(
                outcome(gateway, gateway.progress(caller.actor(), shown.proposal).await?).into()
            );
        }
        _ => return ask(client, gateway.progress(caller.actor(), shown.proposal).await?).await,
    };
    let progress = gateway.answer_confirmation(caller, shown, agrees).await?;
    ask(client, progress).await
}

fn purpose(client: &Client) -> String {
    json!(["confirmation", client.caller().token().agent]).to_string()
}

/// JSON leaves characters that reorder or hide text as they are.
fn visible(text: &str) -> String {
    let show =
        |it: char| if it.is_ascii_graphic() { it.into() } else { it.escape_debug().to_string() };
    text.chars().map(show).collect()
}
