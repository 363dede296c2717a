//! A map whose entries end by themselves, so that live state does not grow with history.

use imbl::{OrdMap, OrdSet};
use serde::{Deserialize, Serialize};

use crate::Time;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Expiring<K: Ord + Clone, V: Clone> {
    entries: OrdMap<K, (V, Time)>,
    by_end: OrdSet<(Time, K)>,
}

impl<K: Ord + Clone, V: Clone> Default for Expiring<K, V> {
    fn default() -> Self {
        Self { entries: OrdMap::new(), by_end: OrdSet::new() }
    }
}

impl<K: Ord + Copy, V: Clone> Expiring<K, V> {
    pub fn get(&self, key: &K, now: Time) -> Option<&V> {
        self.entries.get(key).filter(|(_, end)| now < *end).map(|(value, _)| value)
    }

    pub fn values(&self, now: Time) -> impl Iterator<Item = &V> {
        self.entries.values().filter(move |(_, end)| now < *end).map(|(value, _)| value)
    }

    pub fn insert(&mut self, key: K, value: V, end: Time) {
        self.remove(&key);
        self.entries.insert(key, (value, end));
        self.by_end.insert((end, key));
    }

    pub fn remove(&mut self, key: &K) -> Option<V> {
        let (value, end) = self.entries.remove(key)?;
        self.by_end.remove(&(end, *key));
        Some(value)
    }

    pub fn remove_where(&mut self, ends: impl Fn(&V) -> bool) {
        for (key, (value, _)) in self.entries.clone() {
            if ends(&value) {
                self.remove(&key);
            }
        }
    }

    pub fn prune(&mut self, now: Time) {
        while let Some(&(_, key)) = self.by_end.get_min().filter(|(end, _)| *end <= now) {
            self.remove(&key);
        }
    }
}
