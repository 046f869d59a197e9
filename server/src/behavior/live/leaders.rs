//! The items with the highest counts.

use super::item::Key;

const KEPT: usize = 256;

/// The best first. All counts fade alike, so an item moves only when it gets an event.
#[derive(Clone, Default)]
pub struct Leaders(Vec<(f64, Key)>);

impl Leaders {
    pub fn offer(&mut self, key: Key, standing: f64) {
        if standing.is_finite() && self.0.get(KEPT - 1).is_none_or(|last| last.0 < standing) {
            self.remove(key);
            self.0.insert(self.0.partition_point(|other| other.0 >= standing), (standing, key));
            self.0.truncate(KEPT);
        }
    }

    pub fn remove(&mut self, key: Key) {
        if let Some(at) = self.0.iter().position(|leader| leader.1 == key) {
            self.0.remove(at);
        }
    }

    pub fn rows(&self) -> impl Iterator<Item = u32> {
        self.0.iter().filter_map(|(_, key)| key.row())
    }
}
