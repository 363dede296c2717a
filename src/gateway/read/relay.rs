//! Relays a client's read to an MCP server, one round at a time.

use countersign_aggregates::{Period, Refusal, Time};
use rmcp::model::{
    CallToolRequest, CallToolRequestParams, ClientRequest, CompleteRequest, CompleteRequestParams,
    GetPromptRequest, GetPromptRequestParams, JsonObject, ReadResourceRequest,
    ReadResourceRequestParams, Reference, ServerResult,
};
use serde_json::{Value, json};

use crate::{
    gateway::{
        Action, Backend, Gateway, Kind,
        records::{Answer, ReadRecord},
    },
    identity::Caller,
    ledger::Error,
    upstreams::{
        exchange::Unanswered,
        mcp::{Answered, Onlooker, Round},
    },
};

const ROUND_TTL: Period = Period::hours(1);

impl Gateway {
    pub async fn relay_tool(
        &self,
        caller: &Caller,
        action: &Action,
        arguments: JsonObject,
        round: Round,
        onlooker: &Onlooker,
    ) -> Result<Answer, Error> {
        let Kind::Tool { backend, .. } = &action.kind else {
            return self.read(caller, action, arguments, None).await;
        };
        let client = Some(self.identity.client_name(caller.token()).await?);
        let record = ReadRecord { client, ..record_of(Value::Null, &round) };
        let record = self.log_read(caller.actor(), action, arguments.clone(), record).await?;
        let about = json!(["tools/call", action.name, record.arguments]);
        let request = |Round { responses, state }| {
            let mut params = CallToolRequestParams::new(action.name.clone());
            (params.input_responses, params.request_state) = (responses, state);
            CallToolRequest::new(params.with_arguments(arguments)).into()
        };
        let answered = self.relay(caller, backend, about, round, request, onlooker).await?;
        Ok(Answer::Mcp(answered.try_into().map_err(unavailable)?))
    }

    pub async fn relay_prompt(
        &self,
        caller: &Caller,
        name: &str,
        arguments: Option<JsonObject>,
        round: Round,
        onlooker: &Onlooker,
    ) -> Result<Answered, Error> {
        let (backend, name) = self.prompt_source(name)?;
        let about = json!({"name": name, "arguments": arguments});
        self.log_relayed(caller, backend, "prompts/get", record_of(about.clone(), &round)).await?;
        let request = |Round { responses, state }| {
            let mut params = GetPromptRequestParams::new(name);
            params.arguments = arguments;
            (params.input_responses, params.request_state) = (responses, state);
            GetPromptRequest::new(params).into()
        };
        self.relay(caller, backend, about, round, request, onlooker).await
    }

    pub async fn relay_resource(
        &self,
        caller: &Caller,
        uri: &str,
        round: Round,
        onlooker: &Onlooker,
    ) -> Result<Answered, Error> {
        let (backend, about) = (self.resource_source(uri)?, json!({"uri": uri}));
        self.log_relayed(caller, backend, "resources/read", record_of(about.clone(), &round))
            .await?;
        let request = |Round { responses, state }| {
            let mut params = ReadResourceRequestParams::new(uri);
            (params.input_responses, params.request_state) = (responses, state);
            ReadResourceRequest::new(params).into()
        };
        self.relay(caller, backend, about, round, request, onlooker).await
    }

    pub async fn relay_completion(
        &self,
        caller: &Caller,
        mut params: CompleteRequestParams,
    ) -> Result<Answered, Error> {
        params.meta = None;
        let backend = match &mut params.r#ref {
            Reference::Prompt(prompt) => {
                let backend;
                (backend, prompt.name) = self.prompt_source(&prompt.name)?;
                backend
            }
            Reference::Resource(template) => self.resource_source(&template.uri)?,
            _ => return Err(Refusal::NotFound("prompt").into()),
        };
        let record = ReadRecord { arguments: json!(params), ..Default::default() };
        self.log_relayed(caller, backend, "completion/complete", record).await?;
        Ok(backend.mcp.ask(CompleteRequest::new(params).into(), None).await.map_err(unavailable)?)
    }

    /// To an upstream, all agents are one caller. So its state travels sealed, and opens only for
    /// the same agent and the same request.
    async fn relay(
        &self,
        caller: &Caller,
        backend: &Backend,
        mut about: Value,
        mut round: Round,
        request: impl FnOnce(Round) -> ClientRequest,
        onlooker: &Onlooker,
    ) -> Result<Answered, Error> {
        about.sort_all_objects();
        let keys = self.ledger.keys();
        let purpose =
            || json!(["round", caller.token().agent, backend.settings.id, about]).to_string();
        if let Some(sealed) = round.state.take() {
            match keys.open_ticket::<(Time, String)>(&purpose(), &sealed) {
                Some((expires, state)) if self.ledger.now() < expires => round.state = Some(state),
                _ => return Ok(Err(Round::foreign_state())),
            }
        }
        let answered = backend.mcp.ask(request(round), Some(onlooker)).await;
        let mut answered = answered.map_err(unavailable)?;
        if let Ok(ServerResult::InputRequiredResult(asked)) = &mut answered
            && let Some(state) = &mut asked.request_state
        {
            *state = keys.seal_ticket(&purpose(), &(self.ledger.now() + ROUND_TTL, &state));
        }
        Ok(answered)
    }
}

fn record_of(arguments: Value, round: &Round) -> ReadRecord {
    let input = round.responses.as_ref().map(|it| format!("a further round, with {}", json!(it)));
    ReadRecord { arguments, purpose: input, ..Default::default() }
}

fn unavailable(cause: Unanswered) -> Refusal {
    Refusal::UpstreamUnavailable(cause.to_string())
}
