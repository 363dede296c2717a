//! Tracks whether a call has left this process.

use std::sync::Arc;

use parking_lot::Mutex;
use rmcp::model::{ClientJsonRpcMessage, GetExtensions};

use super::onlooker::Tap;

/// Travels with a call through rmcp's queues. A transport must claim it just before sending, and
/// only one claim succeeds, so nothing in between can repeat a call or send it late.
#[derive(Clone)]
pub struct Delivery {
    pub is_write: bool,
    pub tap: Option<Arc<Tap>>,
    stage: Arc<Mutex<Stage>>,
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Queued,
    Claimed,
    NeverLeft,
}

impl Delivery {
    pub fn new(is_write: bool, tap: Option<Tap>) -> Self {
        Self { is_write, tap: tap.map(Arc::new), stage: Arc::new(Mutex::new(Stage::Queued)) }
    }

    pub fn of(message: &ClientJsonRpcMessage) -> Option<Self> {
        let ClientJsonRpcMessage::Request(request) = message else { return None };
        request.request.extensions().get().cloned()
    }

    pub fn claim(&self) -> std::io::Result<()> {
        match self.leave_queue(Stage::Claimed) {
            Stage::Queued => Ok(()),
            _ => Err(std::io::Error::other("the call was already sent or withdrawn")),
        }
    }

    /// For the transport that claimed the call, when it could not even connect.
    pub fn failed_to_connect(&self) {
        *self.stage.lock() = Stage::NeverLeft;
    }

    /// True if the call has not left, and now never will.
    pub fn withdraw(&self) -> bool {
        self.leave_queue(Stage::NeverLeft) != Stage::Claimed
    }

    fn leave_queue(&self, next: Stage) -> Stage {
        let mut stage = self.stage.lock();
        let before = *stage;
        if before == Stage::Queued {
            *stage = next;
        }
        before
    }
}
