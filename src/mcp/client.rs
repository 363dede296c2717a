//! The client behind one request: what it can do, and how it is asked and kept informed.

use std::{sync::Arc, time::Duration};

use axum::http::request::Parts;
use countersign_aggregates::Refusal;
use rmcp::{
    ErrorData, Peer, RoleServer,
    model::{
        ClientCapabilities, CustomNotification, InputRequest, InputResponses, RequestMetaObject,
        ServerNotification, ServerResult,
    },
    service::RequestContext,
};
use serde_json::{Value, json};
use tokio::{sync::mpsc, time::timeout};
use tokio_util::sync::CancellationToken;

use super::{
    endpoint::Exchange,
    handler::Handler,
    mailbox::Mailbox,
    results::{self, Failure},
};
use crate::{
    gateway::Gateway,
    identity::Caller,
    ledger::{Error, new_id},
    upstreams::mcp::{Notice, Onlooker, Round},
};

const ROUNDS_MAX: usize = 10;
const ANSWER_WITHIN: Duration = Duration::from_secs(600);
const NOTICES_QUEUED_MAX: usize = 64;
const CAPABILITIES_KEY: &str = "io.modelcontextprotocol/clientCapabilities";
const LOG_LEVELS: [&str; 8] =
    ["debug", "info", "notice", "warning", "error", "critical", "alert", "emergency"];

pub struct Client {
    pub gateway: Gateway,
    pub mailbox: Arc<Mailbox>,
    pub exchange: Arc<Exchange>,
    meta: RequestMetaObject,
    /// Whether its revision of the protocol has no `initialize`.
    is_stateless: bool,
    hung_up: CancellationToken,
    /// Where notices go, if anywhere.
    peer: Option<Peer<RoleServer>>,
}

impl Client {
    pub fn new(handler: &Handler, context: RequestContext<RoleServer>) -> Result<Self, ErrorData> {
        let found = context.extensions.get::<Parts>().and_then(|parts| parts.extensions.get());
        let exchange = found.cloned();
        let exchange =
            exchange.ok_or_else(|| ErrorData::internal_error("the request has no caller", None))?;
        let is_stateless = context.protocol_version().is_some_and(|it| !it.has_initialize());
        let client = Self::without_peer(handler.clone(), exchange, context.meta, context.ct);
        Ok(Self { is_stateless, peer: Some(context.peer), ..client })
    }

    pub fn without_peer(
        handler: Handler,
        exchange: Arc<Exchange>,
        meta: RequestMetaObject,
        hung_up: CancellationToken,
    ) -> Self {
        let Handler { gateway, mailbox } = handler;
        Self { gateway, mailbox, exchange, meta, is_stateless: false, hung_up, peer: None }
    }

    pub fn caller(&self) -> &Caller {
        &self.exchange.caller
    }

    pub fn is_connected(&self) -> bool {
        !self.hung_up.is_cancelled()
    }

    pub fn follows_tasks(&self) -> bool {
        let declared = self.meta.get(CAPABILITIES_KEY);
        declared.is_some_and(|it| it["extensions"][rmcp::model::TASKS_EXTENSION_ID].is_object())
    }

    pub fn can_ask_its_person(&self) -> bool {
        self.input_capabilities().elicitation.is_some_and(|it| it.supports_form())
    }

    pub fn require_one_reading(&self) -> Result<(), Refusal> {
        self.exchange.flaw.clone().map_or(Ok(()), |flaw| Err(Refusal::InvalidArguments(flaw)))
    }

    /// Has the response turned into a 403 challenge, if this is a lack of scope.
    pub fn note_lack(&self, error: &Error) {
        if let Error::Refused(Refusal::InsufficientScope(scopes)) = error {
            self.exchange.lacks.get_or_init(|| scopes.clone());
        }
    }

    pub fn protocol_error(&self, failure: impl Into<Failure>) -> ErrorData {
        match failure.into() {
            Failure::Protocol(error) => error,
            Failure::Ours(error) => {
                self.note_lack(&error);
                results::protocol_error(error)
            }
        }
    }

    fn input_capabilities(&self) -> ClientCapabilities {
        if !self.is_stateless {
            return self.exchange.session.map(|it| it.capabilities()).unwrap_or_default();
        }
        let declared = self.meta.client_capabilities().unwrap_or_default();
        let mut input = ClientCapabilities::default();
        (input.elicitation, input.sampling, input.roots) =
            (declared.elicitation, declared.sampling, declared.roots);
        input
    }

    /// An older client sets its level in a request of its own, which no replica remembers.
    fn log_level(&self) -> Option<&str> {
        match self.is_stateless {
            true => self.meta.get(Onlooker::LOG_LEVEL_KEY)?.as_str(),
            false => Some("info"),
        }
    }

    /// Runs a call to its end, and passes on its progress and log messages as they come.
    pub async fn relay<F>(
        &self,
        round: Round,
        read: impl Fn(Round, Arc<Onlooker>) -> F,
    ) -> Result<ServerResult, Failure>
    where
        F: Future<Output = Result<ServerResult, Failure>>,
    {
        self.require_one_reading()?;
        let (notices, mut heard) = mpsc::channel(NOTICES_QUEUED_MAX);
        let log_level = self.log_level().map(str::to_owned);
        let onlooker =
            Arc::new(Onlooker { capabilities: self.input_capabilities(), log_level, notices });
        let step = |round| read(round, onlooker.clone());
        let mut reading = Box::pin(async { self.see_through(step(round).await?, step).await });
        let result = loop {
            tokio::select! {
                Some(notice) = heard.recv() => self.pass_on(notice).await,
                result = &mut reading => break result,
            }
        };
        while let Ok(notice) = heard.try_recv() {
            self.pass_on(notice).await;
        }
        result
    }

    async fn pass_on(&self, Notice { method, mut params }: Notice) {
        let rank = |level: Option<&str>| LOG_LEVELS.iter().position(|it| Some(*it) == level);
        match (&*method, self.meta.get_progress_token(), rank(self.log_level())) {
            ("notifications/progress", Some(token), _) => {
                params.insert("progressToken".into(), json!(token));
            }
            ("notifications/message", _, least @ Some(_))
                if rank(params.get("level").and_then(Value::as_str)) >= least => {}
            _ => return,
        }
        let notice = CustomNotification::new(method, Some(params.into()));
        if let Some(peer) = &self.peer {
            peer.send_notification(ServerNotification::CustomNotification(notice)).await.ok();
        }
    }

    /// A newer client answers a request for input by calling again. An older one is asked while
    /// its call stays open, and `next` gets its answers.
    pub async fn see_through<F>(
        &self,
        mut result: ServerResult,
        next: impl Fn(Round) -> F,
    ) -> Result<ServerResult, Failure>
    where
        F: Future<Output = Result<ServerResult, Failure>>,
    {
        let mut rounds = 0..ROUNDS_MAX;
        loop {
            let asked = match result {
                ServerResult::InputRequiredResult(asked) if !self.is_stateless => asked,
                other => return Ok(other),
            };
            rounds.next().ok_or_else(|| Refusal::invalid("The call asks for input too often."))?;
            let mut responses = InputResponses::new();
            for (key, request) in asked.input_requests.into_iter().flatten() {
                responses.insert(key, self.ask(request).await?);
            }
            let responses = (!responses.is_empty()).then_some(responses);
            result = next(Round { responses, state: asked.request_state }).await?;
        }
    }

    async fn ask(&self, request: InputRequest) -> Result<Value, Failure> {
        let (mut question, id) = (json!(request), new_id());
        let unanswered =
            |why| Refusal::invalid(format!("The call needs input, and the client {why}."));
        let questions =
            self.exchange.questions.as_ref().ok_or_else(|| unanswered("cannot give any"))?;
        (question["jsonrpc"], question["id"]) = (json!("2.0"), json!(id));
        let mut inbox = self.mailbox.open(self.caller(), id).await?;
        questions.send(question).await.map_err(|_| unanswered("has left"))?;
        let reply = tokio::select! {
            reply = timeout(ANSWER_WITHIN, inbox.receive::<Value>()) => reply.ok(),
            () = questions.closed() => None,
            () = self.gateway.stopping.cancelled() => None,
        };
        let mut reply = reply.ok_or_else(|| unanswered("did not answer"))?;
        Ok(reply.get_mut("result").map(Value::take).ok_or_else(|| unanswered("refused"))?)
    }
}
