//! Decides which generations a process has open, and which of them is active.

use std::sync::Arc;

use anyhow::Result;
use arc_swap::ArcSwapOption;
use nextup_model::DeviceRequest;

use super::feed::ChangeFeed;
use super::kept::KeptGenerations;
use super::loader::{Integrity, Loader};
use super::open::{OpenSearchers, SearchersGuard};
use super::pictures::PictureSupplier;
use super::searcher::Searcher;
use super::vectors::VectorSupplier;
use crate::budget::Budget;
use crate::catalog::EventWeights;
use crate::generation::archive::Archive;
use crate::inference::{ServingModel, VectorCache};
use crate::pictures::PictureChoice;
use crate::store::{DataDir, Database, NoRoom, Scratch, blocking, is_outage};

/// An open generation has every new item encoded for it, perhaps by another model.
const IDLE_MILLIS: i64 = 300_000;

pub struct GenerationManager {
    pub model: Arc<ServingModel>,
    pub(super) searchers: OpenSearchers,
    pub(super) feed: ChangeFeed,
    pub(super) vectors: VectorSupplier,
    pub(super) pictures: PictureSupplier,
    loader: Loader,
    kept: KeptGenerations,
    /// Why the generation that the pointer names is not the one being served.
    swap_error: ArcSwapOption<String>,
}

impl GenerationManager {
    pub async fn new(
        database: &Database,
        dir: &DataDir,
        budget: Budget,
        device: DeviceRequest,
        weights: Option<EventWeights>,
        pictures: PictureChoice,
    ) -> Result<Self> {
        let (model, cache) = (ServingModel::new(budget, device), VectorCache::open(dir).await?);
        Ok(Self {
            searchers: OpenSearchers::default(),
            feed: ChangeFeed::new(database, weights),
            vectors: VectorSupplier::new(model.clone(), cache.clone()),
            pictures: PictureSupplier::new(dir, model.clone(), cache),
            loader: Loader::new(Archive::new(database, dir)?, dir, budget, model.clone(), pictures),
            kept: KeptGenerations::new(database, dir),
            swap_error: ArcSwapOption::empty(),
            model,
        })
    }

    /// A request keeps what this returns, whatever is swapped in meanwhile.
    pub fn active(&self) -> Option<Arc<Searcher>> {
        self.searchers.active()
    }

    /// A kept generation, by id or label.
    pub async fn named(&self, name: &str) -> Result<Arc<Searcher>> {
        let id = self.kept.id_of(name).await?;
        let Some(searcher) = self.find(id) else {
            return self.open(&self.searchers.edit().await, id).await;
        };
        searcher.mark_used();
        if self.kept.is_out_of_reach() {
            return Ok(searcher);
        }
        match self.feed.catch_up(&searcher).await {
            Err(error) if !is_outage(&error) => Err(error),
            _ => Ok(searcher),
        }
    }

    /// Swaps in the generation that the pointer names, once it has caught up.
    pub async fn follow_pointer(&self) -> Result<()> {
        let is_served = |wanted: Option<i64>| match self.active() {
            Some(active) => wanted == Some(active.generation.id) && self.feed.is_current(&active),
            None => wanted.is_none(),
        };
        if is_served(self.kept.active_id().await?) {
            self.swap_error.store(None);
            return Ok(());
        }
        let editor = self.searchers.edit().await;
        let opened = match self.kept.active_id().await? {
            wanted if is_served(wanted) => return Ok(()),
            Some(id) => self.open(&editor, id).await.map(Some),
            // The database was restored to before its first generation.
            None => Ok(None),
        };
        self.swap_error.store(opened.as_ref().err().map(|error| Arc::new(format!("{error:#}"))));
        if opened.is_err() {
            self.renew_stale_active(&editor).await?;
        }
        editor.activate(opened?);
        editor.close(|searcher| !self.feed.is_current(searcher));
        // Requests can then name generations through an outage.
        self.kept.ids().await.map(drop)
    }

    pub fn scratch(&self) -> &Scratch {
        &self.loader.scratch
    }

    /// Call it before an item write, which must not be stored if it could not be applied.
    pub fn require_room_for_writes(&self) -> Result<()> {
        self.loader.scratch.require_room()
    }

    /// When this returns, every write committed before the call applies to every request.
    pub async fn follow_writes(&self) -> Result<()> {
        self.apply_writes().await?;
        if self.stale_active().is_some()
            && let Err(error) = self.follow_pointer().await
            && self.stale_active().is_some()
        {
            return Err(error);
        }
        Ok(())
    }

    /// Encodes every pending item that has room among the fresh vectors.
    pub async fn encode_pending_items(&self, searcher: &Arc<Searcher>) -> Result<()> {
        while self.vectors.encode_some(searcher).await? {}
        Ok(())
    }

    /// This waits for downloads.
    pub async fn encode_pending_pictures(&self, searcher: &Arc<Searcher>) -> Result<()> {
        while self.pictures.encode_some(searcher).await? {}
        Ok(())
    }

    pub fn archive(&self) -> &Archive {
        &self.loader.archive
    }

    /// From now on, no generation is served before all of its files have been read.
    pub fn distrust_files(&self) {
        self.loader.verify_first_from_now_on();
    }

    pub fn swap_error(&self) -> Option<Arc<String>> {
        self.swap_error.load_full()
    }

    /// Why stored writes are not being applied.
    pub fn write_fault(&self) -> Option<String> {
        self.feed.fault()
    }

    /// Whether a full disk has made the overlays borrow the jobs' share of the budget.
    pub fn has_changes_in_memory(&self) -> bool {
        self.loader.scratch.bytes_in_memory() > 0
    }

    pub fn is_damaged(&self, id: i64) -> bool {
        self.loader.is_damaged(id)
    }

    /// What is wrong with the kept generations that were found damaged.
    pub async fn damage_reports(&self) -> Result<Vec<String>> {
        if !self.loader.damage_reports().is_empty() {
            self.loader.forget_damage_except_in(&self.kept.ids().await?);
        }
        Ok(self.loader.damage_reports())
    }

    /// All that an operator should know is wrong with serving.
    pub async fn problems(&self) -> Result<Vec<String>> {
        let mut problems = Vec::from_iter(self.swap_error().as_deref().cloned());
        problems.extend(self.damage_reports().await?);
        problems.extend(self.write_fault());
        if self.has_changes_in_memory() {
            let problem =
                "the data dir's disk is full, so recent changes are in memory, and jobs wait";
            problems.push(problem.into());
        }
        problems.extend(self.model.problem());
        Ok(problems)
    }

    pub(super) async fn apply_writes(&self) -> Result<()> {
        // A searcher that joins the list later catches up by itself.
        let applied = self.feed.apply_writes(&self.searchers.all()).await;
        self.vectors.wake();
        applied
    }

    /// Closes the generations that are no longer kept, or that no request has lately named.
    pub(super) async fn close_unused(&self) -> Result<()> {
        if self.searchers.all().len() > 1 {
            let (editor, kept) = (self.searchers.edit().await, self.kept.ids().await?);
            editor.close(|searcher| {
                searcher.idle_millis() > IDLE_MILLIS || !kept.contains(&searcher.generation.id)
            });
        }
        Ok(())
    }

    /// Looks for damage in the open generations. A damaged active one serves until it is repaired.
    pub(super) async fn check_files(&self) -> Result<()> {
        for searcher in self.searchers.all().iter() {
            match self.loader.check(searcher, &self.kept).await? {
                Integrity::Intact => {}
                Integrity::Replaced => self.reopen(searcher).await?,
                Integrity::Damaged => {
                    self.searchers.edit().await.close(|other| Arc::ptr_eq(other, searcher));
                }
            }
        }
        Ok(())
    }

    /// Frees the memory that stood in for a full disk, once that has room again.
    pub(super) async fn return_to_disk(&self) -> Result<()> {
        let scratch = self.loader.scratch.clone();
        if blocking(move || Ok(scratch.can_return_to_disk())).await? {
            for searcher in self.searchers.all().iter() {
                self.reopen(searcher).await?;
            }
        }
        Ok(())
    }

    fn find(&self, id: i64) -> Option<Arc<Searcher>> {
        self.searchers.find(id, |searcher| self.feed.is_current(searcher))
    }

    /// The active searcher, if the database has been restarted or restored since it was opened.
    fn stale_active(&self) -> Option<Arc<Searcher>> {
        self.active().filter(|active| !self.feed.is_current(active))
    }

    /// For when the pointer's generation cannot be opened. A stale searcher may skip writes, so its
    /// generation is opened again, or given up if the database does not know it.
    async fn renew_stale_active(&self, editor: &SearchersGuard<'_>) -> Result<()> {
        let Some(id) = self.stale_active().map(|stale| stale.generation.id) else { return Ok(()) };
        let is_kept = self.kept.ids().await?.contains(&id);
        editor.activate(if is_kept { Some(self.load(editor, id).await?) } else { None });
        editor.close(|searcher| !self.feed.is_current(searcher));
        Ok(())
    }

    /// Replaces the active searcher with a new one. Any other is closed until it is next named.
    async fn reopen(&self, searcher: &Arc<Searcher>) -> Result<()> {
        let editor = self.searchers.edit().await;
        if self.searchers.is_active(searcher) {
            editor.activate(Some(self.load(&editor, searcher.generation.id).await?));
        }
        editor.close(|other| Arc::ptr_eq(other, searcher));
        Ok(())
    }

    async fn open(&self, editor: &SearchersGuard<'_>, id: i64) -> Result<Arc<Searcher>> {
        match self.find(id) {
            Some(searcher) => self.feed.catch_up(&searcher).await.map(|()| searcher),
            None => self.load(editor, id).await,
        }
    }

    async fn load(&self, editor: &SearchersGuard<'_>, id: i64) -> Result<Arc<Searcher>> {
        let searcher = self.loader.load(id, self.feed.timeline().await?).await?;
        // The bulk of the changes goes in before writes start to wait for this searcher.
        for _ in 0..3 {
            self.feed.catch_up(&searcher).await?;
        }
        NoRoom::ignore(self.vectors.supply_cached(&searcher).await)?;
        NoRoom::ignore(self.pictures.supply_cached(&searcher).await)?;
        editor.add(searcher.clone());
        // A write that ended just before it joined the list has not been applied to it.
        if let Err(error) = self.feed.catch_up(&searcher).await {
            editor.close(|other| Arc::ptr_eq(other, &searcher));
            return Err(error);
        }
        Ok(searcher)
    }
}
