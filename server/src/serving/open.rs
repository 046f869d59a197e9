//! The searchers that a process has open. Reading them takes no lock.

use std::sync::Arc;

use arc_swap::{ArcSwap, ArcSwapOption};
use tokio::sync::{Mutex, MutexGuard};

use super::searcher::Searcher;

/// The active generation, and those that requests have lately named.
const MAX_OPEN: usize = 4;

#[derive(Default)]
pub struct OpenSearchers {
    active: ArcSwapOption<Searcher>,
    /// Oldest first. The active one is among them.
    all: ArcSwap<Vec<Arc<Searcher>>>,
    editing: Mutex<()>,
}

/// The right to open, activate and close, which one task has at a time.
pub struct SearchersGuard<'a> {
    searchers: &'a OpenSearchers,
    _guard: MutexGuard<'a, ()>,
}

impl OpenSearchers {
    pub fn active(&self) -> Option<Arc<Searcher>> {
        self.active.load_full()
    }

    pub fn all(&self) -> Arc<Vec<Arc<Searcher>>> {
        self.all.load_full()
    }

    /// The active one, if it has that id. A newer one may still be catching up.
    pub fn find(&self, id: i64, accept: impl Fn(&Searcher) -> bool) -> Option<Arc<Searcher>> {
        let (active, all) = (self.active(), self.all());
        let is_wanted = |one: &&Arc<Searcher>| one.generation.id == id && accept(one);
        active.iter().chain(all.iter()).find(is_wanted).cloned()
    }

    pub fn is_active(&self, searcher: &Arc<Searcher>) -> bool {
        self.active().is_some_and(|active| Arc::ptr_eq(&active, searcher))
    }

    pub async fn edit(&self) -> SearchersGuard<'_> {
        SearchersGuard { searchers: self, _guard: self.editing.lock().await }
    }
}

impl SearchersGuard<'_> {
    /// From now on writes wait for it. It may push out the oldest that is not active.
    pub fn add(&self, searcher: Arc<Searcher>) {
        let mut all = Vec::clone(&self.searchers.all());
        if all.len() >= MAX_OPEN
            && let Some(oldest) = all.iter().position(|one| !self.searchers.is_active(one))
        {
            all.remove(oldest);
        }
        all.push(searcher);
        self.searchers.all.store(Arc::new(all));
    }

    /// Closes the one that was active.
    pub fn activate(&self, searcher: Option<Arc<Searcher>>) {
        if let Some(replaced) = self.searchers.active.swap(searcher) {
            self.close(|one| Arc::ptr_eq(one, &replaced));
        }
    }

    /// Never closes the active one. Requests under way keep theirs.
    pub fn close(&self, is_unwanted: impl Fn(&Arc<Searcher>) -> bool) {
        let mut all = Vec::clone(&self.searchers.all());
        all.retain(|one| self.searchers.is_active(one) || !is_unwanted(one));
        self.searchers.all.store(Arc::new(all));
    }
}
