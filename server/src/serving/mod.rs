//! A generation plus the changes since it: what requests are answered from.

mod follow;
mod manager;
mod overlay;
mod position;
mod vectors;

use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use anyhow::Result;
pub use follow::repeat;
pub use manager::GenerationManager;
pub use overlay::{Counts, Overlay};
use parking_lot::{RwLock, RwLockReadGuard, RwLockWriteGuard};
pub use position::{let_server_catch_up, wait_for_server};

use crate::catalog::{Catalog, EventWeights, Events};
use crate::generation::Generation;
use crate::store::{DataDir, blocking, now_millis};

/// Changes applied in one hold of the write lock, for which searches wait.
const CHANGES_PER_LOCK: usize = 100;
const WARMING_SEARCHES: usize = 200;

pub struct Searcher {
    pub generation: Arc<Generation>,
    overlay: RwLock<Overlay>,
    /// Copied out of the view, so that async code can read them without waiting for a search.
    summary: RwLock<(i64, Counts)>,
    following: Arc<tokio::sync::Mutex<()>>,
    /// How far the trend has followed the log of activity, and the turn to move it on.
    event_offset: AtomicI64,
    following_events: Arc<tokio::sync::Mutex<()>>,
    /// What was wrong with the checksums, once they have been verified.
    verdict: OnceLock<Option<String>>,
    /// When it was opened, or a request last named it.
    named_at: AtomicI64,
}

impl Searcher {
    fn over(generation: Generation, dir: &DataDir) -> Result<Self> {
        let generation = Arc::new(generation);
        let overlay = Overlay::new(generation.clone(), dir.path())?;
        let summary = RwLock::new((overlay.revision(), overlay.counts()));
        Ok(Self {
            event_offset: generation.manifest.event_offset.into(),
            following_events: Arc::default(),
            generation,
            overlay: RwLock::new(overlay),
            summary,
            following: Arc::default(),
            verdict: OnceLock::new(),
            named_at: now_millis().into(),
        })
    }

    /// This may block, so it is not for the async runtime.
    pub fn overlay(&self) -> RwLockReadGuard<'_, Overlay> {
        self.overlay.read()
    }

    pub fn revision(&self) -> i64 {
        self.summary.read().0
    }

    pub fn counts(&self) -> Counts {
        self.summary.read().1
    }

    pub fn event_offset(&self) -> i64 {
        self.event_offset.load(Relaxed)
    }

    /// Has the first requests find the upper parts of the index mapped and in memory. It blocks.
    fn warm(&self) -> Result<()> {
        let overlay = self.overlay();
        let effort = nextup_index::Effort::Auto { ef: self.generation.manifest.summary.ef };
        for vector in
            overlay.shuffled_rows().take(WARMING_SEARCHES).filter_map(|row| overlay.vector(row))
        {
            overlay.search(vector, 10, effort, |_| true)?;
        }
        Ok(())
    }

    /// Says what is damaged. It reads the whole generation the first time, and blocks.
    fn verify(&self) -> Option<&str> {
        let verdict = self.verdict.get_or_init(|| {
            let Generation { id, folder, manifest, .. } = &*self.generation;
            // A generation that was removed meanwhile is not damaged.
            let error = manifest.checksums.verify(folder).err().filter(|_| folder.exists())?;
            tracing::error!("generation {id} is damaged: {error:#}");
            Some(format!("{error:#}"))
        });
        verdict.as_deref()
    }

    /// Applies every write up to `revision`, and perhaps later ones.
    pub async fn catch_up(self: &Arc<Self>, catalog: &Catalog, revision: i64) -> Result<()> {
        while self.revision() < revision {
            // The page takes the turn with it, in case this future is dropped halfway.
            let turn = self.following.clone().lock_owned().await;
            let after = self.revision();
            if after >= revision {
                break;
            }
            let (records, searcher) = (catalog.changes_after(after).await?, self.clone());
            blocking(move || {
                let _turn = turn;
                if records.is_empty() {
                    // What is missing are deletions that every generation reflects.
                    searcher.change(|overlay| overlay.skip_to(revision));
                }
                records.chunks(CHANGES_PER_LOCK).try_for_each(|records| {
                    searcher.change(|overlay| {
                        records.iter().try_for_each(|record| overlay.apply(record))
                    })
                })
            })
            .await?;
        }
        Ok(())
    }

    /// Adds the events up to number `latest` of the log of activity to the trend.
    async fn follow_events(
        self: &Arc<Self>,
        events: &Events,
        latest: i64,
        weights: Option<&EventWeights>,
    ) -> Result<()> {
        while self.event_offset() < latest {
            let turn = self.following_events.clone().lock_owned().await;
            if self.event_offset() >= latest {
                break;
            }
            let (deltas, reached) = events.event_log_after(self.event_offset(), latest).await?;
            let (searcher, weights) = (
                self.clone(),
                weights.unwrap_or(&self.generation.manifest.settings.events.weights).clone(),
            );
            blocking(move || {
                let _turn = turn;
                for deltas in deltas.chunks(CHANGES_PER_LOCK) {
                    searcher.change(|overlay| {
                        deltas.iter().for_each(|delta| overlay.add_event(delta, &weights))
                    });
                }
                searcher.event_offset.store(reached, Relaxed);
                Ok(())
            })
            .await?;
        }
        Ok(())
    }

    fn change<T>(&self, change: impl FnOnce(&mut Overlay) -> T) -> T {
        let mut overlay: RwLockWriteGuard<Overlay> = self.overlay.write();
        let outcome = change(&mut overlay);
        *self.summary.write() = (overlay.revision(), overlay.counts());
        outcome
    }
}
