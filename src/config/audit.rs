//! The `audit` settings: who outside holds a copy of the log, or of its head.

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Template, notifications::Parsed};
use crate::proof::note::CosignerKey;

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Audit {
    pub witnesses: Vec<Witness>,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Witness {
    /// What comes before `/add-checkpoint`.
    pub url: Template,
    #[schemars(with = "String")]
    pub key: Parsed<CosignerKey>,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Archive {
    pub url: Template,
}
