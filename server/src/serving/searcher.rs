//! One open generation with its overlay, shared by requests and by the tasks that keep it current.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI64};

use anyhow::Result;
use bytesize::ByteSize;
use nextup_index::{Effort, PageCache};
use tokio::sync::Mutex;

use super::overlay::{Counts, Overlay};
use super::versioned::Versioned;
use crate::budget::process;
use crate::catalog::{Catalog, EventWeights, Events, Record, VECTORS_PER_STATEMENT};
use crate::generation::Generation;
use crate::store::{ReplicaPosition, Scratch, blocking, now_millis};

/// Of the sent vectors that are read before any is applied.
const SENT_BYTES: usize = 1 << 20;
const WARMING_SEARCHES: usize = 200;

pub struct Searcher {
    pub generation: Arc<Generation>,
    /// The database's timeline when this was opened; see [`super::feed`].
    pub timeline: u64,
    /// Whether the checksums of the generation's files have been found right.
    pub(super) is_verified: AtomicBool,
    /// Whether it maps damaged files, in whose place the folder now has intact ones.
    pub(super) is_replaced: AtomicBool,
    was_short_of_cache: AtomicBool,
    overlay: Versioned<Overlay>,
    /// How much of the event log the overlay has.
    event_offset: AtomicI64,
    applying_writes: Arc<Mutex<()>>,
    applying_events: Arc<Mutex<()>>,
    /// When it was opened, or a request last named it.
    used_at: AtomicI64,
}

impl Searcher {
    pub(super) fn new(generation: Generation, scratch: &Scratch, timeline: u64) -> Result<Self> {
        let generation = Arc::new(generation);
        let overlay = Overlay::with_scratch(generation.clone(), scratch)?;
        Ok(Self {
            timeline,
            is_verified: false.into(),
            is_replaced: false.into(),
            was_short_of_cache: false.into(),
            overlay: Versioned::new(overlay),
            event_offset: generation.manifest.event_offset.into(),
            applying_writes: Arc::default(),
            applying_events: Arc::default(),
            used_at: now_millis().into(),
            generation,
        })
    }

    /// A snapshot, which later changes leave as it is. It keeps their room from being used again,
    /// so hold it no longer than a search takes.
    pub fn overlay(&self) -> Arc<Overlay> {
        self.overlay.snapshot()
    }

    pub fn revision(&self) -> i64 {
        self.overlay().revision()
    }

    pub fn counts(&self) -> Counts {
        self.overlay().counts()
    }

    pub fn rows(&self) -> u32 {
        self.overlay().rows()
    }

    pub fn event_offset(&self) -> i64 {
        self.event_offset.load(Relaxed)
    }

    pub fn position(&self) -> ReplicaPosition {
        ReplicaPosition {
            generation: self.generation.id,
            revision: self.revision(),
            event_offset: self.event_offset(),
        }
    }

    pub(super) fn mark_used(&self) {
        self.used_at.store(now_millis(), Relaxed);
    }

    pub(super) fn idle_millis(&self) -> i64 {
        now_millis() - self.used_at.load(Relaxed)
    }

    /// Follows the memory that the kernel allows, which may change. It blocks.
    pub(super) fn adapt_to_page_cache(&self) {
        let Some(bytes) = process::page_cache_bytes() else { return };
        let is_short = self.generation.expect_page_cache(bytes) != PageCache::Ample;
        if is_short && !self.was_short_of_cache.swap(true, Relaxed) {
            tracing::warn!(
                "the page cache has room for {} of generation {}'s working set of {}, so requests wait for the disk",
                ByteSize(bytes),
                self.generation.id,
                ByteSize(self.generation.working_set_bytes())
            );
        }
    }

    /// Pages in the parts of the index that every search reads. It blocks.
    pub(super) fn warm(&self) -> Result<()> {
        let overlay = self.overlay();
        let effort = Effort::Auto(self.generation.manifest.summary.beam());
        let rows = overlay.shuffled_rows().take(WARMING_SEARCHES);
        for vector in rows.filter_map(|row| overlay.vector(row)) {
            overlay.search(vector, 10, effort, |_| true)?;
        }
        Ok(())
    }

    /// Applies every write up to `revision`, and perhaps later ones.
    pub async fn catch_up(self: &Arc<Self>, catalog: &Catalog, revision: i64) -> Result<()> {
        while self.revision() < revision {
            // The blocking task owns the guard, in case this future is dropped halfway.
            let guard = self.applying_writes.clone().lock_owned().await;
            let after = self.revision();
            if after >= revision {
                break;
            }
            let (mut records, searcher) = (catalog.changes_after(after).await?, self.clone());
            let mut sent = self.sent_vectors(catalog, &mut records).await?.into_iter();
            blocking(move || {
                let _guard = guard;
                searcher.change(|overlay| {
                    if records.is_empty() {
                        // The missing revisions are deletions that every generation reflects.
                        return overlay.skip_to(revision);
                    }
                    let apply = |record| overlay.apply_with(record, sent.next().flatten());
                    records.iter().try_for_each(apply)
                })
            })
            .await?;
        }
        Ok(())
    }

    /// The vectors that were sent for the items of `records`, which it cuts short if those would
    /// take too much memory. It is empty if none was sent for this model.
    async fn sent_vectors(
        &self,
        catalog: &Catalog,
        records: &mut Vec<Record>,
    ) -> Result<Vec<Option<Vec<f32>>>> {
        let mut sent = Vec::new();
        if let Some(table) = self.generation.item_table()
            && catalog.has_vectors_for(&table.key).await?
        {
            records.truncate(SENT_BYTES / ((table.dim + 1) * size_of::<f32>()));
            for records in records.chunks(VECTORS_PER_STATEMENT) {
                let ids = Vec::from_iter(records.iter().map(|record| &*record.id));
                sent.extend(catalog.vectors_of(&table.key, &ids).await?);
            }
        }
        Ok(sent)
    }

    /// Counts the event log up to offset `latest`, by default with the generation's own weights.
    pub(super) async fn catch_up_on_events(
        self: &Arc<Self>,
        events: &Events,
        latest: i64,
        weights: Option<&EventWeights>,
    ) -> Result<()> {
        let weights = weights.unwrap_or(&self.generation.manifest.settings.events.weights);
        while self.event_offset() < latest {
            let guard = self.applying_events.clone().lock_owned().await;
            if self.event_offset() >= latest {
                break;
            }
            let (deltas, reached) = events.event_log_after(self.event_offset(), latest).await?;
            let (searcher, weights) = (self.clone(), weights.clone());
            blocking(move || {
                let _guard = guard;
                searcher.change(|overlay| {
                    deltas.iter().try_for_each(|delta| overlay.add_event(delta, &weights))
                })?;
                searcher.event_offset.store(reached, Relaxed);
                Ok(())
            })
            .await?;
        }
        Ok(())
    }

    /// Later snapshots show all of the change, or after an error none. It blocks.
    pub(super) fn change(&self, change: impl FnOnce(&mut Overlay) -> Result<()>) -> Result<()> {
        self.overlay.change(change)
    }
}
