//! The care of stored data.

use std::sync::Arc;

use crate::{config::Config, ledger::Ledger};

/// The work that a running server does in the background.
pub async fn keep_forever(_config: Arc<Config>, _ledger: Ledger) {}
