//! One lock for each key, kept only while someone holds it or waits for it.

use std::{
    collections::HashMap,
    hash::Hash,
    sync::{Arc, Weak},
};

use tokio::sync::{Mutex, OwnedMutexGuard};

pub struct Locks<K>(parking_lot::Mutex<HashMap<K, Weak<Mutex<()>>>>);

pub type Guard = OwnedMutexGuard<()>;

impl<K> Default for Locks<K> {
    fn default() -> Self {
        Self(Default::default())
    }
}

impl<K: Eq + Hash> Locks<K> {
    pub async fn lock(&self, key: K) -> Guard {
        self.mutex(key).lock_owned().await
    }

    pub fn try_lock(&self, key: K) -> Option<Guard> {
        self.mutex(key).try_lock_owned().ok()
    }

    /// One of `seats` places at the key, for as long as it is kept. It locks nothing.
    pub fn seat(&self, key: K, seats: usize) -> Option<Arc<Mutex<()>>> {
        Some(self.mutex(key)).filter(|seat| Arc::strong_count(seat) <= seats)
    }

    fn mutex(&self, key: K) -> Arc<Mutex<()>> {
        let mut locks = self.0.lock();
        // Clearing out just before the map would grow keeps the cost of it constant per lock.
        if locks.len() == locks.capacity() {
            locks.retain(|_, lock| lock.strong_count() > 0);
            let live = locks.len();
            locks.reserve(live.max(16));
        }
        let slot = locks.entry(key).or_default();
        slot.upgrade().unwrap_or_else(|| {
            let lock = Arc::default();
            *slot = Arc::downgrade(&lock);
            lock
        })
    }
}
