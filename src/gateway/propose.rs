//! An agent's write becomes a proposal, and its draft is run.

use std::{borrow::Cow, sync::Arc};

use countersign_aggregates::{
    Id, Intent, Mode, Period, Refusal, State, compact_json, ensure,
    group::{GroupChange, Proposal, Status},
    policy::{self, DraftMethod},
};
use serde_json::{Map, Value};

use super::{
    Action, Catalog, Gateway, Kind, draft,
    progress::Progress,
    records::{INTENT_BYTES_MAX, REQUEST_BYTES_MAX, RequestRecord, SortedKeys, Words, plain},
};
use crate::{
    identity::Caller,
    ledger::{Entry, Error, Fault, new_id},
};

const GROUP_NAME_BYTES_MAX: usize = 200;

#[derive(Clone, Default)]
pub struct Ask {
    pub upstream: String,
    pub action: String,
    pub arguments: Map<String, Value>,
    pub why: Option<String>,
    /// Without a group, it is submitted at once.
    pub group: Option<String>,
}

impl Gateway {
    /// Records the proposal, or finds the identical one, and takes it as far as it can go alone.
    pub async fn propose(&self, caller: &Caller, ask: Ask) -> Result<Progress, Error> {
        let caller = caller.clone();
        self.detached(|gateway| async move {
            loop {
                match gateway.try_propose(&caller, &ask).await {
                    Err(Error::Refused(Refusal::GenerationMoved)) => {
                        drop(gateway.ledger.sync().await?)
                    }
                    Err(Error::Refused(Refusal::Duplicate(id))) => {
                        return Box::pin(gateway.rejoin(&caller, id)).await;
                    }
                    done => return done,
                }
            }
        })
        .await
    }

    async fn try_propose(&self, caller: &Caller, ask: &Ask) -> Result<Progress, Error> {
        let (catalog, action) = self.callable(&ask.upstream, &ask.action).await?;
        let state = &self.ledger.head()?.state;
        ensure(!action.is_read(), Refusal::WrongMode)?;
        let request = self.request_record(caller, &action, ask).await?;
        let proposal = self.proposal(caller, state, &catalog, &action, &request).await?;
        let id = proposal.id;
        let entry = Entry::new(caller.actor(), id, Intent::Propose(proposal.into()));
        let mut recorded =
            self.ledger.record(entry.with(self.ledger.seal_and_keep(&request)?)).await?;
        let group = recorded.event.stream;
        let mut draft = None;
        if action.has_draft() {
            let drafted = match self.draft(&catalog, &action, &request, id).await {
                Err(Error::Refused(refusal)) => {
                    let withdrawn = GroupChange::Cancelled { calls: vec![id] };
                    self.ledger
                        .record_all(vec![Entry::new(caller.actor(), group, withdrawn)])
                        .await?;
                    return Err(refusal.into());
                }
                drafted => drafted?,
            };
            recorded = match self.ledger.record(drafted.entry(self, group, id)?).await {
                // It was cancelled meanwhile, or an identical call got there first.
                Err(Error::Refused(_)) => return Box::pin(self.progress(caller.actor(), id)).await,
                recorded => recorded?,
            };
            draft = Some(drafted.record);
        }
        let group = recorded.group.ok_or(Refusal::NotFound("group"))?;
        let progress = Progress::fresh(group, id, request, draft, recorded.event.time)?;
        if progress.status == Status::Approved {
            return Box::pin(self.resume(caller, id)).await;
        }
        Ok(progress)
    }

    /// A repeated call gets the first one's proposal, and picks up whatever was cut short.
    async fn rejoin(&self, caller: &Caller, id: Id) -> Result<Progress, Error> {
        let progress = match self.progress(caller.actor(), id).await {
            // An operation id is the person's, and another of their clients has used this one.
            Err(Error::Refused(Refusal::NotFound(_))) => Err(Refusal::Conflict(
                "Another of this person's clients has made this very operation. Do not repeat it; ask the person.".into(),
            ))?,
            found => found?,
        };
        let call = &progress.call;
        if progress.status.is_waiting() && !call.draft_passed() {
            match self.draft_again(caller.actor(), id).await {
                // The first call was still under way, and has moved on.
                Err(Error::Refused(Refusal::WrongStatus(_))) => {}
                drafted => drafted?,
            }
        } else if call.mode != Mode::Open {
            return Ok(progress);
        }
        match call.mode {
            Mode::Open => self.resume(caller, id).await,
            _ => self.progress(caller.actor(), id).await,
        }
    }

    async fn request_record(
        &self,
        caller: &Caller,
        action: &Action,
        ask: &Ask,
    ) -> Result<RequestRecord, Error> {
        let arguments = action.checked(Cow::Borrowed(&ask.arguments))?;
        if let Some(DraftMethod::DryRun(dry_run)) = &action.terms.draft
            && let Some((flag, _)) =
                dry_run.arguments.iter().find(|(name, it)| arguments.get(name) == Some(it))
        {
            let why = format!(
                "leave out `{flag}`: the gateway runs the dry run itself and returns it as the draft"
            );
            Err(Refusal::InvalidArguments(why))?;
        }
        let named =
            ask.group.as_ref().is_none_or(|name| (1..=GROUP_NAME_BYTES_MAX).contains(&name.len()));
        ensure(named, Refusal::invalid("A group's name has 1 to 200 bytes."))?;
        let terms = &action.terms;
        let pointers = terms.approvals().flat_map(|it| &it.resource_arguments);
        let resources =
            pointers.filter_map(|it| Some((it.as_str().to_owned(), it.find(&arguments)?.clone())));
        let (description, draft_ttl) = match &action.kind {
            Kind::Call { doc, call, .. } => {
                (Some(doc.clone()), Some(Period::minutes(call.verify_ttl_minutes.into())))
            }
            Kind::Tool { .. } => (None, None),
        };
        Ok(RequestRecord {
            http: action.http_request(&arguments, false)?,
            client: self.identity.client_name(caller.token()).await?,
            why: ask
                .why
                .as_ref()
                .map(|why| Words::new("`why`", why))
                .transpose()?
                .map(|it| it.text),
            group_name: ask.group.clone(),
            description,
            draft_ttl,
            label: terms.setting(|it| &it.action).cloned(),
            environment: terms.setting(|it| &it.environment).cloned(),
            resources: resources.collect(),
            target: terms
                .setting(|it| &it.type_to_approve)
                .and_then(|it| it.find(&arguments))
                .map(plain),
            written_reason: terms.approvals().any(|it| it.require_written_reason),
            arguments,
        })
    }

    async fn proposal(
        &self,
        caller: &Caller,
        state: &State,
        catalog: &Catalog,
        action: &Arc<Action>,
        request: &RequestRecord,
    ) -> Result<Proposal, Error> {
        let (arguments, keys, token) = (&request.arguments, self.ledger.keys(), caller.token());
        let name = self.identity.profile(state, token.agent.person).await?.name;
        let who = policy::Caller { name: &name, client: &request.client, scopes: &token.scopes };
        let mut requirement = action.terms.requirement(arguments, &who)?;
        // A draft reads for the agent, and shows it the answer. So that read must be allowed too.
        draft::helper_call(catalog, action, arguments)?;
        requirement.requester_scopes.extend(action.draft_scopes.iter());
        let canonical =
            serde_json::to_string(&SortedKeys(arguments)).map_err(Fault::unavailable)?;
        let sent = request
            .http
            .iter()
            .map(|http| http.target.len() + http.body.as_ref().map_or(0, String::len));
        let size = sent.fold(canonical.len(), usize::max);
        ensure(
            size <= REQUEST_BYTES_MAX,
            Refusal::TooLarge { what: "The request", limit: REQUEST_BYTES_MAX },
        )?;
        let beside = compact_json(&(&request.why, &request.resources, &requirement));
        let what = "The request, with its reason and its policy,";
        ensure(
            size + beside.len() <= INTENT_BYTES_MAX,
            Refusal::TooLarge { what, limit: INTENT_BYTES_MAX },
        )?;
        let operation = action.terms.operation_id(arguments)?;
        Ok(Proposal {
            id: new_id(),
            upstream: action.upstream.clone(),
            action: action.name.clone(),
            generation: catalog.generation,
            definition: action.definition,
            request: keys.keyed_hash("request", &(&action.upstream, &action.name, canonical)),
            requirement,
            has_draft: action.has_draft(),
            claim: action.kind.claim(),
            group_name: request.group_name.as_ref().map(|name| keys.keyed_hash("group", name)),
            operation: operation.map(|id| {
                keys.keyed_hash(
                    "operation",
                    &(token.agent.person, &action.upstream, &action.name, id),
                )
            }),
            repeats: None,
        })
    }
}
