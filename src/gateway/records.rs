//! The contents that are stored beside a group's events. Like the events, they are a format.

use std::collections::BTreeMap;

use countersign_aggregates::{Period, Refusal, ensure, policy::Pointer};
use rmcp::model::CallToolResult;
use serde::{Deserialize, Serialize, Serializer};
use serde_json::{Map, Value, json};

use super::DocVersion;
use crate::upstreams::{
    exchange::{HttpAnswer, HttpRequest},
    mcp::ToolAnswer,
};

pub const REQUEST_BYTES_MAX: usize = 60 << 10;
/// The request, with the agent's words and the requirement.
pub const INTENT_BYTES_MAX: usize = 64 << 10;
pub const DRAFT_BYTES_MAX: usize = 32 << 10;
/// For a reason, an explanation, a summary or a purpose.
pub const WORDS_BYTES_MAX: usize = 2048;

/// The contents of `proposed`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct RequestRecord {
    /// What policy weighed. For an MCP tool, exactly what is sent.
    pub arguments: Value,
    /// For a project's call, exactly what is sent, less the credentials and the guard.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub http: Option<HttpRequest>,
    pub client: String,
    /// The agent's words.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub why: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub group_name: Option<String>,
    /// The API description that it was built from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<DocVersion>,
    /// The operator's name for the action.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub label: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub environment: Option<String>,
    /// The values of the rule's `resource_arguments`, by pointer.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub resources: BTreeMap<String, Value>,
    /// What the reviewer must type.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub target: Option<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub written_reason: bool,
    /// How long until its draft shows as out of date.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub draft_ttl: Option<Period>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Method {
    Contract,
    Preview,
    DryRun,
    ReadBefore,
    /// A change to Countersign's own policy.
    Policy,
}

/// The contents of `drafted`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DraftRecord {
    pub method: Method,
    /// Why it failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub problem: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub answer: Option<Answer>,
    /// Null before means that there was nothing there, or that it could not be read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub change: Option<BeforeAndAfter>,
    /// The checksum, version or ETag by which the upstream guards the last instant. With none,
    /// only the gateway compares.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub checksum: Option<String>,
    /// It came back without its marks, so it may have been a real write.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub may_have_written: bool,
    pub took_ms: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BeforeAndAfter {
    pub before: Value,
    pub after: Value,
}

/// The contents of `execution_finished` and `answered_late`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ResultRecord {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub answer: Option<Answer>,
    /// Why there is no answer, or why it does not settle the outcome.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub problem: Option<String>,
    pub took_ms: u64,
}

/// The contents of `read`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ReadRecord {
    pub arguments: Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub client: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub purpose: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub docs: Vec<DocVersion>,
}

/// The contents of a decision, a submission, an explanation or a stop.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Words {
    pub text: String,
}

impl Words {
    pub fn new(what: &'static str, text: &str) -> Result<Self, Refusal> {
        ensure(text.len() <= WORDS_BYTES_MAX, Refusal::TooLarge { what, limit: WORDS_BYTES_MAX })?;
        ensure(!text.trim().is_empty(), Refusal::invalid(format!("{what} is required.")))?;
        Ok(Self { text: text.to_owned() })
    }

    /// A form sends an empty field for a reason that was left out.
    pub fn optional_reason(given: Option<&str>) -> Result<Option<Self>, Refusal> {
        given.filter(|it| !it.trim().is_empty()).map(|it| Self::new("The reason", it)).transpose()
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Answer {
    Http(HttpAnswer),
    Mcp(ToolAnswer),
}

impl Answer {
    pub fn http(&self) -> Option<&HttpAnswer> {
        match self {
            Self::Http(answer) => Some(answer),
            Self::Mcp(_) => None,
        }
    }

    pub fn is_success(&self) -> bool {
        match self {
            Self::Http(answer) => answer.is_success(),
            Self::Mcp(ToolAnswer::Result(result)) => result.is_error != Some(true),
            Self::Mcp(_) => false,
        }
    }

    /// What it says: structured content or a JSON body where there is one, and else its text.
    pub fn value(&self) -> Value {
        match self {
            Self::Mcp(ToolAnswer::Result(CallToolResult {
                structured_content: Some(it), ..
            })) => it.clone(),
            _ => {
                let text = self.text();
                super::strict_json::parse(text.as_bytes()).unwrap_or(Value::String(text))
            }
        }
    }

    /// Its body or its text. Content of any other kind is written as JSON.
    pub fn text(&self) -> String {
        match self {
            Self::Http(answer) => answer.body.clone(),
            Self::Mcp(ToolAnswer::Error(error)) => error.message.to_string(),
            Self::Mcp(ToolAnswer::InputRequired(_)) => "The upstream asked for more input.".into(),
            Self::Mcp(ToolAnswer::Result(result)) => {
                let blocks = result.content.iter().map(|block| match block.as_text() {
                    Some(text) => text.text.clone(),
                    None => serde_json::to_string(block).unwrap_or_default(),
                });
                blocks.collect::<Vec<_>>().join("\n")
            }
        }
    }

    /// As agents and API clients are shown it.
    pub fn to_json(&self) -> Value {
        match self {
            Self::Http(answer) => {
                let mut json = object([
                    ("http_status", answer.status.into()),
                    ("etag", answer.header("etag").into()),
                    ("body_problem", answer.body_problem.as_deref().into()),
                ]);
                // A body of `null` is still a body.
                json["body"] = self.value();
                json
            }
            Self::Mcp(ToolAnswer::Result(result)) => json!(result),
            Self::Mcp(_) => json!({"error": self.text()}),
        }
    }
}

impl DraftRecord {
    /// What would change, where the draft or its answer says so.
    pub fn before_and_after(&self) -> Option<BeforeAndAfter> {
        self.change
            .clone()
            .or_else(|| serde_json::from_str(&self.answer.as_ref()?.value().to_string()).ok())
    }

    pub fn to_json(&self) -> Value {
        object([
            ("passed", self.problem.is_none().into()),
            ("method", json!(self.method)),
            ("problem", self.problem.as_deref().into()),
            ("change", json!(self.change)),
            ("checksum", self.checksum.as_deref().into()),
            ("guarded_by", if self.checksum.is_some() { "upstream" } else { "gateway" }.into()),
            ("answer", self.answer.as_ref().map(Answer::to_json).into()),
        ])
    }
}

impl ResultRecord {
    pub fn to_json(&self) -> Value {
        object([
            ("problem", self.problem.as_deref().into()),
            ("answer", self.answer.as_ref().map(Answer::to_json).into()),
        ])
    }
}

/// An object of the fields that are not null. Unlike `json!`, it copies none of them.
pub fn object<const N: usize>(fields: [(&str, Value); N]) -> Value {
    let mut object = Map::with_capacity(N);
    for (key, value) in fields.into_iter().filter(|(_, value)| !value.is_null()) {
        object.insert(key.to_owned(), value);
    }
    object.into()
}

pub fn without_nulls(mut object: Value) -> Value {
    object.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, it| !it.is_null()));
    object
}

/// The value, written with the keys of each object in order.
pub struct SortedKeys<'a>(pub &'a Value);

impl Serialize for SortedKeys<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            Value::Array(items) => serializer.collect_seq(items.iter().map(Self)),
            Value::Object(fields) => {
                let mut fields = Vec::from_iter(fields.iter().map(|(key, it)| (key, Self(it))));
                fields.sort_unstable_by_key(|(key, _)| *key);
                serializer.collect_map(fields)
            }
            scalar => scalar.serialize(serializer),
        }
    }
}

/// The value with the named parts blanked.
pub fn less(mut value: Value, volatile: &[Pointer]) -> Value {
    for pointer in volatile {
        value.pointer_mut(pointer.as_str()).map(Value::take);
    }
    value
}

/// A string as it is, and any other value as JSON.
pub fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}
