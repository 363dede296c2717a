//! The `audit` settings.

use serde::Deserialize;

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Audit {}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Archive {}
