//! A generation plus the changes since it: what requests are answered from.

mod cells;
mod follow;
mod fresh;
mod library;
mod position;
mod spill;
mod trend;
mod vectors;
mod view;

use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use anyhow::Result;
pub use follow::repeat;
pub use library::Library;
use parking_lot::{RwLock, RwLockReadGuard, RwLockWriteGuard};
pub use position::{let_server_catch_up, wait_for_server};
pub use view::{Counts, View};

use crate::catalog::{Catalog, EventWeights, Events};
use crate::generation::Generation;
use crate::store::{DataDir, blocking, now_millis};

/// Changes applied in one hold of the write lock, for which searches wait.
const CHANGES_PER_LOCK: usize = 100;
const WARMING_SEARCHES: usize = 200;

pub struct Live {
    pub generation: Arc<Generation>,
    view: RwLock<View>,
    /// Copied out of the view, so that async code can read them without waiting for a search.
    summary: RwLock<(i64, Counts)>,
    following: Arc<tokio::sync::Mutex<()>>,
    /// How far the trend has followed the log of activity, and the turn to move it on.
    activity: AtomicI64,
    stirring: Arc<tokio::sync::Mutex<()>>,
    /// What was wrong with the checksums, once they have been verified.
    verdict: OnceLock<Option<String>>,
    /// When it was opened, or a request last named it.
    named_at: AtomicI64,
}

impl Live {
    fn over(generation: Generation, dir: &DataDir) -> Result<Self> {
        let generation = Arc::new(generation);
        let view = View::new(generation.clone(), dir.path())?;
        let summary = RwLock::new((view.revision(), view.counts()));
        Ok(Self {
            activity: generation.manifest.activity.into(),
            stirring: Arc::default(),
            generation,
            view: RwLock::new(view),
            summary,
            following: Arc::default(),
            verdict: OnceLock::new(),
            named_at: now_millis().into(),
        })
    }

    /// This may block, so it is not for the async runtime.
    pub fn view(&self) -> RwLockReadGuard<'_, View> {
        self.view.read()
    }

    pub fn revision(&self) -> i64 {
        self.summary.read().0
    }

    pub fn counts(&self) -> Counts {
        self.summary.read().1
    }

    pub fn activity(&self) -> i64 {
        self.activity.load(Relaxed)
    }

    /// Has the first requests find the upper parts of the index mapped and in memory. It blocks.
    fn warm(&self) -> Result<()> {
        let view = self.view();
        let effort = nextup_index::Effort::Auto { ef: self.generation.manifest.summary.ef };
        for vector in view.shuffled_rows().take(WARMING_SEARCHES).filter_map(|row| view.vector(row))
        {
            view.search(vector, 10, effort, |_| true)?;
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
            let (records, live) = (catalog.changes_after(after).await?, self.clone());
            blocking(move || {
                let _turn = turn;
                if records.is_empty() {
                    // What is missing are deletions that every generation reflects.
                    live.change(|view| view.skip_to(revision));
                }
                records.chunks(CHANGES_PER_LOCK).try_for_each(|records| {
                    live.change(|view| records.iter().try_for_each(|record| view.apply(record)))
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
        while self.activity() < latest {
            let turn = self.stirring.clone().lock_owned().await;
            if self.activity() >= latest {
                break;
            }
            let (stirs, reached) = events.activity_after(self.activity(), latest).await?;
            let (live, weights) = (
                self.clone(),
                weights.unwrap_or(&self.generation.manifest.recipe.events.weights).clone(),
            );
            blocking(move || {
                let _turn = turn;
                for stirs in stirs.chunks(CHANGES_PER_LOCK) {
                    live.change(|view| stirs.iter().for_each(|stir| view.stir(stir, &weights)));
                }
                live.activity.store(reached, Relaxed);
                Ok(())
            })
            .await?;
        }
        Ok(())
    }

    fn change<T>(&self, change: impl FnOnce(&mut View) -> T) -> T {
        let mut view: RwLockWriteGuard<View> = self.view.write();
        let outcome = change(&mut view);
        *self.summary.write() = (view.revision(), view.counts());
        outcome
    }
}
