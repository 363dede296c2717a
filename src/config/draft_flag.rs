//! Where a project's endpoints look for the draft flag.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The operator fixes this, because an endpoint that misses the flag applies the write.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum DraftFlag {
    Query(String),
    Header(String),
    /// A key at the top of the body.
    Body(String),
}

impl Default for DraftFlag {
    fn default() -> Self {
        Self::Query("draft".into())
    }
}

impl fmt::Display for DraftFlag {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Query(key) => write!(f, "the query's `{key}`"),
            Self::Header(name) => write!(f, "the header `{name}`"),
            Self::Body(key) => write!(f, "the body's `{key}`"),
        }
    }
}
