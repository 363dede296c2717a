//! The time that decisions are given.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering::Relaxed},
};

use countersign_aggregates::{Period, Time};

/// The host's clock, which a test can move forward.
#[derive(Clone, Debug, Default)]
pub struct Clock {
    ahead_ms: Arc<AtomicU64>,
}

impl Clock {
    pub fn now(&self) -> Time {
        Self::host() + Period(self.ahead_ms.load(Relaxed))
    }

    pub fn advance(&self, by: Period) {
        self.ahead_ms.fetch_add(by.0, Relaxed);
    }

    pub(super) fn host() -> Time {
        Time(jiff::Timestamp::now().as_millisecond())
    }
}
