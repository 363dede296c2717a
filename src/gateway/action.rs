//! One thing that an agent can ask an upstream to do, with the policy that governs it.

use std::{
    borrow::Cow,
    sync::{Arc, OnceLock},
};

use countersign_aggregates::{
    Hash, Period, Refusal,
    policy::{Claim, Effect, Terms},
    scopes::Scopes,
};
use rmcp::model::Tool;
use serde_json::{Map, Value};

use super::{
    Backend, DocVersion, Project,
    records::{Answer, SortedKeys},
};
use crate::upstreams::{
    description::{self, Schema},
    exchange::{Attribution, HttpRequest, Unanswered},
    http::HttpUpstream,
};

pub struct Action {
    pub upstream: String,
    pub name: String,
    pub kind: Kind,
    pub terms: Terms,
    /// A hash of what it is, where it goes and its policy.
    pub definition: Hash,
    /// What the read that drafts it needs.
    pub draft_scopes: Scopes,
    /// Why it cannot be called for now.
    pub blocked: Option<Refusal>,
}

#[derive(Clone)]
pub enum Kind {
    Tool { backend: Arc<Backend>, tool: Arc<Tool>, schema: Arc<OnceLock<Option<Schema>>> },
    Call { project: Arc<Project>, call: Arc<description::Action>, summary: String, doc: DocVersion },
}

/// Why a request goes to an upstream.
pub(super) enum Purpose<'a> {
    Read,
    Draft,
    Write(&'a Attribution),
}

impl Kind {
    /// A hash of all that the upstream says it is.
    pub fn described(&self) -> Hash {
        match self {
            Self::Tool { tool, .. } => {
                let Tool { description, input_schema, output_schema, annotations, .. } = &**tool;
                let all =
                    serde_json::json!([description, input_schema, output_schema, annotations]);
                Hash::of_json("countersign/1 tool", &SortedKeys(&all))
            }
            Self::Call { call, .. } => call.definition(),
        }
    }

    pub fn claim(&self) -> Option<Claim> {
        match self {
            Self::Tool { tool, .. } => {
                tool.annotations.as_ref()?.read_only_hint?.then_some(Claim::ReadOnly)
            }
            Self::Call { call, .. } if call.approve_required => None,
            Self::Call { call, .. } if call.method == "GET" => Some(Claim::ReadOnly),
            Self::Call { .. } => Some(Claim::NeedsNoApproval),
        }
    }

    /// Whether it declares an argument of this name.
    pub fn takes(&self, argument: &str) -> bool {
        match self {
            Self::Tool { tool, .. } => {
                tool.input_schema.get("properties").is_some_and(|it| it.get(argument).is_some())
            }
            Self::Call { call, .. } => call.uses(argument),
        }
    }

    pub fn follows_contract(&self) -> bool {
        matches!(self, Self::Call { call, .. } if call.places_draft())
    }
}

impl Action {
    pub fn is_read(&self) -> bool {
        self.terms.effect == Effect::Read
    }

    pub fn has_draft(&self) -> bool {
        self.terms.draft.is_some() || self.kind.follows_contract()
    }

    pub fn require_callable(&self) -> Result<(), Refusal> {
        self.blocked.clone().map_or(Ok(()), Err)
    }

    pub fn timeout(&self) -> Period {
        match &self.kind {
            Kind::Tool { backend, .. } => backend.settings.timeout,
            Kind::Call { project, .. } => {
                project.settings.api.as_ref().map(|it| it.timeout).unwrap_or_default()
            }
        }
    }

    /// The one value from which all that is checked, shown, hashed and sent derives.
    pub fn checked(&self, arguments: Cow<Map<String, Value>>) -> Result<Value, Refusal> {
        let checked = match &self.kind {
            Kind::Call { call, .. } => call.check(&arguments).map(Value::Object),
            Kind::Tool { tool, schema, .. } => {
                // A schema that we cannot compile is left for the upstream to enforce.
                let schema =
                    schema.get_or_init(|| Schema::compile(&tool.schema_as_json_value()).ok());
                let arguments = Value::Object(arguments.into_owned());
                schema.as_ref().map_or(Ok(()), |it| it.check(&arguments)).map(|()| arguments)
            }
        };
        checked.map_err(Refusal::InvalidArguments)
    }

    /// For a project's call, its request.
    pub fn http_request(
        &self,
        checked: &Value,
        draft: bool,
    ) -> Result<Option<HttpRequest>, Refusal> {
        let (Kind::Call { call, .. }, Value::Object(checked)) = (&self.kind, checked) else {
            return Ok(None);
        };
        call.request(checked, draft).map(Some).map_err(Refusal::InvalidArguments)
    }

    pub(super) async fn send(
        &self,
        checked: &Value,
        http: Option<&HttpRequest>,
        purpose: Purpose<'_>,
    ) -> Result<Answer, Unanswered> {
        match &self.kind {
            Kind::Tool { backend, .. } => {
                let arguments = checked.as_object().cloned().unwrap_or_default();
                match purpose {
                    Purpose::Write(who) => {
                        Box::pin(backend.mcp.write(&self.name, arguments, who)).await
                    }
                    Purpose::Read | Purpose::Draft => {
                        Box::pin(backend.mcp.read(&self.name, arguments)).await
                    }
                }
                .map(Answer::Mcp)
            }
            Kind::Call { project, .. } => {
                let (api, request): (&HttpUpstream, _) = (project.http.as_ref().zip(http))
                    .ok_or_else(|| Unanswered::NotSent("the project has no api".into()))?;
                match purpose {
                    Purpose::Write(who) => api.write(request, who).await,
                    Purpose::Read => api.read(request).await,
                    Purpose::Draft => api.draft(request).await,
                }
                .map(Answer::Http)
            }
        }
    }
}
