//! Lists the tools that a caller may use, and routes each call.

use std::sync::Arc;

use countersign_aggregates::Refusal;
use rmcp::{
    ErrorData,
    model::{CallToolRequestParams, JsonObject, ServerResult, Tool},
};
use serde_json::json;

use super::{
    client::Client,
    confirmation, own_tools,
    results::{self, Failure},
};
use crate::{
    gateway::{self, Action, Gateway, Kind, propose::Ask},
    ledger::Error,
    upstreams::mcp::Round,
};

pub async fn list(client: &Client) -> Result<Vec<Tool>, Error> {
    let gateway = &client.gateway;
    gateway.await_backends().await;
    let state = &gateway.ledger.sync().await?.state;
    let catalog = gateway.catalog(state).await?;
    let upstreams = catalog.tools_for(client.caller(), state).map(|(name, it)| listed(name, it));
    Ok(upstreams.chain(own_tools::list(gateway.projects().next().is_some())).collect())
}

pub async fn call(
    client: &Client,
    request: CallToolRequestParams,
) -> Result<ServerResult, ErrorData> {
    let (name, arguments) = (&*request.name, request.arguments.unwrap_or_default());
    let round = Round { responses: request.input_responses, state: request.request_state };
    let action = match gateway::own_tools().contains(&name) {
        true => None,
        false => Some(Box::pin(action_named(&client.gateway, name)).await?),
    };
    let answered = async {
        client.require_one_reading()?;
        match &action {
            Some(action) if action.is_read() => {
                Box::pin(read(client, action, arguments, round)).await
            }
            // The only input that a write takes is its confirmation. None reaches the upstream.
            _ if round.state.is_some() => Box::pin(confirmation::answered(client, round)).await,
            Some(action) => propose(client, action, arguments).await,
            None => own_tools::call(client, name, arguments).await,
        }
    };
    answered.await.or_else(|failure| match failure {
        Failure::Protocol(error) => Err(error),
        Failure::Ours(error) => {
            client.note_lack(&error);
            let promises_a_shape =
                action.is_some_and(|it| listed(name, &it).output_schema.is_some());
            Ok(results::refusal(&error, promises_a_shape).into())
        }
    })
}

async fn action_named(gateway: &Gateway, name: &str) -> Result<Arc<Action>, ErrorData> {
    gateway.tool(name).await.map_err(|error| match error {
        Error::Refused(Refusal::NotFound(_)) => {
            let message = format!("There is no tool named {name:.100?}. List the tools again.");
            ErrorData::invalid_params(message, Some(json!({"code": "unknown_tool"})))
        }
        other => results::protocol_error(other),
    })
}

async fn read(
    client: &Client,
    action: &Action,
    arguments: JsonObject,
    round: Round,
) -> Result<ServerResult, Failure> {
    let (gateway, caller, arguments) = (&client.gateway, client.caller(), &arguments);
    let relayed = client.relay(round, |round, onlooker| async move {
        let answer =
            gateway.relay_tool(caller, action, arguments.clone(), round, &onlooker).await?;
        Ok(results::relayed(answer)?)
    });
    relayed.await
}

async fn propose(
    client: &Client,
    action: &Action,
    arguments: JsonObject,
) -> Result<ServerResult, Failure> {
    let (upstream, action) = (action.upstream.clone(), action.name.clone());
    let ask = Ask { upstream, action, arguments, ..Ask::default() };
    own_tools::first_answer(client, client.gateway.propose(client.caller(), ask).await?).await
}

/// The upstream's tool under our name. A write's first answer is ours and not the upstream's, so
/// a write promises no output schema.
pub fn listed(name: &str, action: &Action) -> Tool {
    let mut tool = match &action.kind {
        Kind::Tool { tool, .. } => Tool::clone(tool),
        Kind::Call { call, summary, .. } => {
            Tool::new("", summary.clone(), call.input_schema.clone())
        }
    };
    tool.name = name.to_owned().into();
    if !action.is_read() {
        tool.output_schema = None;
        tool.annotations.iter_mut().for_each(|hints| hints.read_only_hint = Some(false));
    }
    tool
}
