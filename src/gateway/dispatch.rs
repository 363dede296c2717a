//! Finds the action that a caller names, and makes the read or the proposal.

use std::sync::Arc;

use countersign_aggregates::Refusal;

use super::{Action, Docs, Gateway, Upstream, progress::Progress, propose::Ask, records::Answer};
use crate::{identity::Caller, ledger::Error, upstreams::mcp::Listing};

pub enum Called {
    Read(Answer),
    Proposed(Box<Progress>),
}

impl Gateway {
    pub async fn call(&self, caller: &Caller, ask: Ask) -> Result<Called, Error> {
        let (_, action) = self.callable(&ask.upstream, &ask.action).await?;
        if action.is_read() {
            return Box::pin(self.read(caller, &action, ask.arguments, ask.why))
                .await
                .map(Called::Read);
        }
        Ok(Called::Proposed(self.propose(caller, ask).await?.into()))
    }

    /// The action behind a tool's name.
    pub async fn tool(&self, name: &str) -> Result<Arc<Action>, Error> {
        if let Some(action) = self.current_catalog().await?.tools.get(name) {
            return Ok(action.clone());
        }
        self.await_backends().await;
        let catalog = self.catalog(&self.ledger.sync().await?.state).await?;
        if let Some(action) = catalog.tools.get(name) {
            return Ok(action.clone());
        }
        for backend in self.backends() {
            let (id, Some(tool)) = (&backend.settings.id, name.strip_prefix(&backend.prefix()))
            else {
                continue;
            };
            if let Some(problem) = catalog.problems.get(&(id.clone(), tool.to_owned())) {
                Err(Refusal::ActionUnavailable(name.into(), problem.clone()))?;
            }
            match &*backend.mcp.tools().borrow() {
                Listing::Up(_) => {}
                Listing::Down(cause) => {
                    Err(Refusal::UpstreamUnavailable(format!("{id}: {cause}")))?
                }
                Listing::Connecting => {
                    Err(Refusal::UpstreamUnavailable(format!("{id} is starting")))?
                }
            }
        }
        Err(Refusal::NotFound("tool").into())
    }

    /// Says which part of a project's call is unknown, or that its description is broken.
    pub fn require_described(
        &self,
        repository: &str,
        api: &str,
        action: &str,
    ) -> Result<(), Refusal> {
        let Some(Upstream::Project(project)) = self.upstreams.get(repository) else {
            return Err(Refusal::NotFound("repository"));
        };
        let docs = project.docs.load();
        let docs = docs
            .as_ref()
            .ok_or_else(|| Refusal::UpstreamUnavailable("its docs have not been fetched".into()))?;
        let description =
            docs.apis.get(api).ok_or(Refusal::NotFound("API in that repository"))?.as_ref();
        let actions = &description
            .map_err(|it| Refusal::ActionUnavailable(api.into(), it.in_file(Docs::api_path(api))))?
            .actions;
        if actions.contains_key(action) {
            return Ok(());
        }
        let known = actions.keys().cloned().collect::<Vec<_>>().join(", ");
        Err(Refusal::InvalidArguments(format!(
            "{api} has no action {action:.100?}; it has {known}"
        )))
    }
}
