//! Lists the tools that a caller may use, and routes each call.

use std::sync::Arc;

use axum::http::request::Parts;
use countersign_aggregates::{Mode, Refusal};
use rmcp::{
    ErrorData, RoleServer, ServerHandler,
    model::{
        CacheScope, CallToolRequestParams, CallToolResponse, CallToolResult, Implementation,
        JsonObject, ListToolsResult, PaginatedRequestParams, ServerCapabilities, ServerConfig,
        Tool,
    },
    service::RequestContext,
};

use super::{endpoint::Exchange, own_tools, results};
use crate::{
    gateway::{self, Action, Gateway, Kind, propose::Ask},
    identity::Caller,
    ledger::Error,
};

const INSTRUCTIONS: &str = "\
Reads run at once. A write does not: it becomes a proposal, and its answer says so.
Give the person the approval_url, and never say that the change is made before `applied` is yes.
Then follow `next`: approval_status waits for the decision, and resume_approval sends an approved write.
For confirmation_required, show the summary and call confirm_action only if the person agrees.
If an outcome is unknown, do not repeat the call. list_approvals finds your proposals again.";

#[derive(Clone)]
pub struct Handler(pub Gateway);

fn exchange(context: &RequestContext<RoleServer>) -> Result<Arc<Exchange>, ErrorData> {
    let found = context.extensions.get::<Parts>().and_then(|parts| parts.extensions.get());
    found.cloned().ok_or_else(|| ErrorData::internal_error("the request has no caller", None))
}

impl ServerHandler for Handler {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("countersign", env!("CARGO_PKG_VERSION")))
            .with_instructions(INSTRUCTIONS)
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        context: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let tools =
            self.tools_for(&exchange(&context)?.caller).await.map_err(results::protocol_error)?;
        Ok(ListToolsResult::with_all_items(tools)
            .with_ttl_ms(0)
            .with_cache_scope(CacheScope::Private))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let (exchange, name) = (exchange(&context)?, &*request.name);
        let arguments = request.arguments.unwrap_or_default();
        let action = match gateway::own_tools().contains(&name) {
            true => None,
            false => Some(self.action_named(name).await?),
        };
        let connected = || !context.ct.is_cancelled();
        let answered = match (&exchange.flaw, &action) {
            (Some(flaw), _) => Err(Refusal::InvalidArguments(flaw.clone()).into()),
            (None, None) => {
                own_tools::call(&self.0, &exchange.caller, name, arguments, connected).await
            }
            (None, Some(action)) if action.is_read() => {
                match self.0.read(&exchange.caller, action, arguments, None).await {
                    Ok(answer) => return results::relayed(answer).map(Into::into),
                    Err(error) => Err(error),
                }
            }
            (None, Some(action)) => {
                self.propose(&exchange.caller, action, arguments, connected).await
            }
        };
        let promises_a_shape =
            action.is_some_and(|action| listed(name, &action).output_schema.is_some());
        let result = answered.unwrap_or_else(|error| {
            if let Error::Refused(Refusal::InsufficientScope(scopes)) = &error {
                exchange.lacks.get_or_init(|| scopes.clone());
            }
            results::refusal(&error, promises_a_shape)
        });
        Ok(result.into())
    }
}

impl Handler {
    async fn tools_for(&self, caller: &Caller) -> Result<Vec<Tool>, Error> {
        self.0.await_backends().await;
        let state = &self.0.ledger.sync().await?.state;
        let catalog = self.0.catalog(state).await?;
        let usable = catalog.tools.iter().filter(|(_, action)| {
            action.terms.mode != Mode::Off && caller.may(&action.terms.scopes, state)
        });
        let upstreams = usable.map(|(name, action)| listed(name, action));
        Ok(upstreams.chain(own_tools::list(self.0.projects().next().is_some())).collect())
    }

    async fn action_named(&self, name: &str) -> Result<Arc<Action>, ErrorData> {
        self.0.tool(name).await.map_err(|error| match error {
            Error::Refused(Refusal::NotFound(_)) => {
                let message = format!("There is no tool named {name:.100?}. List the tools again.");
                ErrorData::invalid_params(
                    message,
                    Some(serde_json::json!({"code": "unknown_tool"})),
                )
            }
            other => results::protocol_error(other),
        })
    }

    async fn propose(
        &self,
        caller: &Caller,
        action: &Action,
        arguments: JsonObject,
        connected: impl Fn() -> bool,
    ) -> Result<CallToolResult, Error> {
        let (upstream, action) = (action.upstream.clone(), action.name.clone());
        let progress =
            self.0.propose(caller, Ask { upstream, action, arguments, ..Ask::default() }).await?;
        if connected() {
            self.0.delivered(caller, &progress).await;
        }
        Ok(results::outcome(&self.0, progress))
    }
}

/// The upstream's tool under our name. A write's first answer is ours and not the upstream's, so
/// a write promises no output schema.
fn listed(name: &str, action: &Action) -> Tool {
    let mut tool = match &action.kind {
        Kind::Tool { tool, .. } => Tool::clone(tool),
        Kind::Call { call, summary, .. } => {
            let schema = call.input_schema().as_object().cloned().unwrap_or_default();
            Tool::new("", summary.clone(), schema)
        }
    };
    tool.name = name.to_owned().into();
    if !action.is_read() {
        tool.output_schema = None;
        tool.annotations.iter_mut().for_each(|hints| hints.read_only_hint = Some(false));
    }
    tool
}
