//! The `backends` and `projects` settings.

use std::{collections::BTreeMap, path::PathBuf};

use countersign_aggregates::{
    Mode, Period,
    policy::{Pattern, ToolRule},
};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Template, draft_flag::DraftFlag};

/// An MCP server.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Backend {
    pub id: String,
    /// What its tools' and prompts' names begin with. By default, the id and `_`.
    pub prefix: Option<String>,
    pub command: Option<Vec<Template>>,
    #[serde(default)]
    pub env: BTreeMap<String, Template>,
    pub cwd: Option<PathBuf>,
    pub url: Option<Template>,
    #[serde(default)]
    pub headers: BTreeMap<String, Template>,
    pub ca_file: Option<PathBuf>,
    #[serde(default = "default_timeout")]
    pub timeout: Period,
    pub published_tools: Option<Vec<Pattern>>,
    /// By the upstream's own names. None are published unless listed.
    #[serde(default)]
    pub published_prompts: Vec<Pattern>,
    /// By URI or URI template. None are published unless listed.
    #[serde(default)]
    pub published_resources: Vec<Pattern>,
    #[serde(default)]
    pub tool_rules: Vec<ToolRule>,
    #[serde(default)]
    pub classes: BTreeMap<String, Mode>,
    /// Takes `readOnlyHint` at its word.
    #[serde(default)]
    pub trust_annotations: bool,
}

/// A service that describes itself in a repository.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Project {
    pub repository: String,
    pub docs: Template,
    pub branch: Option<String>,
    #[serde(default = "default_poll")]
    pub poll: Period,
    pub webhook_secret: Option<Template>,
    #[serde(default)]
    pub databases: BTreeMap<String, Template>,
    #[serde(default)]
    pub queries: Queries,
    pub api: Option<Api>,
    /// With a list, only those actions can be called, and each is also a tool of its own.
    pub published_tools: Option<Vec<Pattern>>,
    #[serde(default)]
    pub tool_rules: Vec<ToolRule>,
    #[serde(default)]
    pub classes: BTreeMap<String, Mode>,
    /// Takes a pushed description at its word: it is live at once, and can waive approval.
    #[serde(default)]
    pub trust_descriptions: bool,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Api {
    pub base_url: Template,
    #[serde(default)]
    pub headers: BTreeMap<String, Template>,
    pub ca_file: Option<PathBuf>,
    #[serde(default = "default_timeout")]
    pub timeout: Period,
    #[serde(default)]
    pub draft_flag: DraftFlag,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Queries {
    pub timeout: Period,
    pub rows: usize,
    pub bytes: usize,
}

impl Default for Queries {
    fn default() -> Self {
        Self { timeout: Period::seconds(15), rows: 1000, bytes: 1 << 20 }
    }
}

fn default_timeout() -> Period {
    Period::seconds(30)
}

fn default_poll() -> Period {
    Period::minutes(1)
}
