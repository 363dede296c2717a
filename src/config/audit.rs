//! The `audit` settings: who outside holds a copy of the log, or of its head.

use serde::Deserialize;

use super::{Template, notifications::Parsed};
use crate::proof::note::CosignerKey;

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Audit {
    pub witnesses: Vec<Witness>,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Witness {
    /// What comes before `/add-checkpoint`.
    pub url: Template,
    pub key: Parsed<CosignerKey>,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Archive {
    pub url: Template,
}
