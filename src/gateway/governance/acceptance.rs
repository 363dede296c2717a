//! What upstreams have changed by themselves, and waits for an administrator to accept it.

use std::collections::BTreeMap;

use countersign_aggregates::{Hash, Refusal, State, ensure};
use serde::Serialize;
use serde_json::{Value, json};

use crate::gateway::{Gateway, Kind, records::BeforeAndAfter};

/// A project's action with a new form of request, or a tool that has drifted.
#[derive(Clone, Debug, Serialize)]
pub struct Unaccepted {
    pub upstream: String,
    pub action: String,
    pub hash: Hash,
    /// Whether an earlier form of it was accepted.
    pub changed: bool,
    /// Whether it cannot be called until it is accepted.
    pub inert: bool,
    /// What it now is.
    pub now: Value,
}

impl Gateway {
    pub fn awaiting_acceptance(&self, state: &State) -> Vec<Unaccepted> {
        let offered = self
            .upstreams
            .iter()
            .flat_map(|(id, it)| it.offered().into_iter().flatten().map(move |it| (id, it)));
        let unaccepted = offered.filter_map(|(upstream, (action, kind))| {
            let known = state.control.known(upstream, &action);
            let (hash, inert, now) = match &kind {
                Kind::Tool { tool, .. } => {
                    (known.filter(|it| it.drifted)?.hash, false, json!(tool))
                }
                Kind::Call { project, .. } if project.settings.trust_descriptions => return None,
                Kind::Call { call, .. } if known.is_some_and(|it| it.hash == call.route()) => {
                    return None;
                }
                Kind::Call { call, doc, .. } => (
                    call.route(),
                    true,
                    json!({"route": call.route_json(), "file": doc.path, "commit": doc.commit}),
                ),
            };
            Some(Unaccepted {
                upstream: upstream.clone(),
                action,
                hash,
                changed: known.is_some(),
                inert,
                now,
            })
        });
        unaccepted.collect()
    }

    pub(super) fn preview_acceptance(
        &self,
        state: &State,
        upstream: &str,
        actions: &BTreeMap<String, Hash>,
    ) -> Result<BeforeAndAfter, Refusal> {
        ensure(!actions.is_empty(), Refusal::invalid("Choose at least one action."))?;
        let waiting = self.awaiting_acceptance(state).into_iter();
        let waiting = waiting.filter(|it| it.upstream == upstream);
        let mut waiting: BTreeMap<_, _> = waiting.map(|it| (it.action.clone(), it)).collect();
        let (mut before, mut after) = (json!({}), json!({}));
        for (name, hash) in actions {
            let mut found =
                waiting.remove(name).filter(|it| it.hash == *hash).ok_or_else(|| {
                    Refusal::Conflict(format!(
                        "{name:?} has changed since it was shown. Look again."
                    ))
                })?;
            // A later commit that leaves the action alone must not unsettle its review.
            found.now.as_object_mut().map(|now| now.shift_remove("commit"));
            before[name] = if found.changed { "an earlier form".into() } else { Value::Null };
            after[name] = found.now;
        }
        Ok(BeforeAndAfter { before, after })
    }
}
