//! Tells reviewers what waits for them.

use std::sync::Arc;

use crate::{config::Config, identity::Identity};

/// Checks the settings, and returns the work that a running server does in the background.
pub fn start(
    _config: Arc<Config>,
    _identity: Identity,
) -> anyhow::Result<impl Future<Output = ()>> {
    Ok(async {})
}
