//! The generations that a process has open, kept in step with the database.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::{Context, Result};
use arc_swap::{ArcSwap, ArcSwapOption};
use nextup_model::DeviceRequest;
use tokio::sync::{Mutex, Notify};

use super::Searcher;
use crate::budget::Budget;
use crate::catalog::{Catalog, EventWeights, Events};
use crate::error::ErrorCode;
use crate::generation::archive::Archive;
use crate::generation::registry::{self, GenerationRecord, Registry};
use crate::generation::{Generation, NewerFormat};
use crate::inference::{EncoderOutput, ServingModel, require_servable};
use crate::store::{DataDir, Database, blocking, is_outage, now_millis};

/// The active generation, and those that requests have lately named.
const MOST_OPEN: usize = 4;
/// An open generation has every new item encoded for it, perhaps by another model.
const IDLE_MILLIS: i64 = 300_000;

pub struct GenerationManager {
    pub model: Arc<ServingModel>,
    pub archive: Archive,
    budget: Budget,
    /// By default each generation's own.
    weights: Option<EventWeights>,
    pub(super) database: Database,
    pub(super) dir: DataDir,
    catalog: Catalog,
    events: Events,
    registry: Registry,
    last_kept: ArcSwap<Vec<GenerationRecord>>,
    pub(super) output: EncoderOutput,
    active: ArcSwapOption<Searcher>,
    /// Oldest first.
    pub(super) open: ArcSwap<Vec<Arc<Searcher>>>,
    /// Held while a generation is opened or made active. Writes never wait for it.
    opening: Mutex<()>,
    /// Why the active generation is not the one being served.
    trouble: ArcSwapOption<String>,
    /// What was wrong with each generation that failed to open or to verify, for as long as it is kept.
    damage: parking_lot::Mutex<BTreeMap<i64, String>>,
    /// Whether the database has lost writes that were applied here.
    is_ahead: AtomicBool,
    pub(super) changed: Notify,
}

impl GenerationManager {
    pub async fn new(
        database: &Database,
        dir: &DataDir,
        budget: Budget,
        device: DeviceRequest,
        weights: Option<EventWeights>,
    ) -> Result<Self> {
        Ok(Self {
            model: ServingModel::new(budget, device),
            archive: Archive::new(database, dir)?,
            budget,
            weights,
            database: database.clone(),
            events: Events::new(database),
            last_kept: ArcSwap::default(),
            dir: dir.clone(),
            catalog: Catalog::new(database),
            registry: Registry::new(database, dir),
            output: EncoderOutput::open(dir).await?,
            active: ArcSwapOption::empty(),
            open: ArcSwap::default(),
            opening: Mutex::default(),
            trouble: ArcSwapOption::empty(),
            damage: Default::default(),
            is_ahead: false.into(),
            changed: Notify::new(),
        })
    }

    /// A request keeps what this returns, whatever is swapped in meanwhile.
    pub fn active(&self) -> Option<Arc<Searcher>> {
        self.active.load_full()
    }

    pub fn trouble(&self) -> Option<Arc<String>> {
        self.trouble.load_full()
    }

    pub fn is_damaged(&self, id: i64) -> bool {
        self.damage.lock().contains_key(&id)
    }

    /// What is wrong with the kept generations that were found damaged.
    pub async fn damage_reports(&self) -> Result<Vec<String>> {
        if !self.damage.lock().is_empty() {
            let kept = self.kept().await?;
            self.damage.lock().retain(|id, _| kept.iter().any(|entry| entry.id == *id));
        }
        Ok(self.damage.lock().values().cloned().collect())
    }

    /// A kept generation, by id or label.
    pub async fn named(&self, name: &str) -> Result<Arc<Searcher>> {
        let found = registry::find(self.kept().await?, name);
        let id = match found {
            Ok(entry) => entry.id,
            Err(_) if self.database.is_down() => self.registry.find(name).await?.id,
            Err(unknown) => return Err(unknown.into()),
        };
        let active = self.active().filter(|searcher| searcher.generation.id == id);
        if let Some(searcher) = active.or_else(|| self.opened(id)) {
            searcher.named_at.store(now_millis(), Relaxed);
            let caught_up =
                if self.database.is_down() { Ok(()) } else { self.catch_up(&searcher).await };
            return match caught_up {
                Err(error) if !is_outage(&error) => Err(error),
                _ => Ok(searcher),
            };
        }
        let _opening = self.opening.lock().await;
        self.open(id).await
    }

    /// When this returns, every write committed before the call applies to every request.
    pub async fn follow_writes(&self) -> Result<()> {
        let applied = self.open.load().iter().map(|searcher| searcher.revision()).max();
        let revision = self.catalog.state().await?.revision;
        self.is_ahead.fetch_or(applied > Some(revision), Relaxed);
        for searcher in self.open.load_full().iter() {
            searcher.catch_up(&self.catalog, revision).await?;
        }
        self.changed.notify_one();
        Ok(())
    }

    /// Swaps in the generation that the pointer names, once it has caught up.
    pub async fn follow_pointer(&self) -> Result<()> {
        let serving = || self.active().map(|searcher| searcher.generation.id);
        if self.registry.pointer().await?.active_generation == serving() {
            self.trouble.store(None);
            return Ok(());
        }
        let _opening = self.opening.lock().await;
        let Some(id) =
            self.registry.pointer().await?.active_generation.filter(|&id| Some(id) != serving())
        else {
            return Ok(());
        };
        let opened = self.open(id).await;
        self.trouble.store(opened.as_ref().err().map(|error| Arc::new(format!("{error:#}"))));
        let replaced = self.active.swap(Some(opened?));
        self.close(|searcher| {
            replaced.as_ref().is_some_and(|replaced| Arc::ptr_eq(searcher, replaced))
        });
        self.kept().await.map(drop)
    }

    /// A database that was restored from a backup, or replaced by a standby that lagged, gives out
    /// revisions a second time. What is open would skip those.
    pub(super) async fn follow_rewind(&self) -> Result<()> {
        if !self.is_ahead.load(Relaxed) {
            return Ok(());
        }
        let _opening = self.opening.lock().await;
        if let Some(id) = self.registry.pointer().await?.active_generation {
            self.serve_anew(id).await?;
            self.close(|_| true);
            self.is_ahead.store(false, Relaxed);
            tracing::warn!(
                "the database has gone back in time, so generation {id} was opened anew"
            );
        }
        Ok(())
    }

    /// Encodes every pending item that has room among the fresh vectors.
    pub async fn encode_pending(&self, searcher: &Arc<Searcher>) -> Result<()> {
        while searcher.encode_some(&self.output, &self.model).await? {}
        Ok(())
    }

    /// When this returns, every event committed before the call counts in the popular list.
    pub async fn follow_events(&self) -> Result<()> {
        let latest = self.catalog.state().await?.event_offset;
        for searcher in self.open.load_full().iter() {
            searcher.follow_events(&self.events, latest, self.weights.as_ref()).await?;
        }
        Ok(())
    }

    /// Closes the generations that are no longer kept, or that no request has lately named.
    pub(super) async fn close_unused(&self) -> Result<()> {
        if self.open.load().len() > 1 {
            let _opening = self.opening.lock().await;
            let kept = self.kept().await?;
            let is_idle =
                |searcher: &Searcher| now_millis() - searcher.named_at.load(Relaxed) > IDLE_MILLIS;
            self.close(|searcher| {
                is_idle(searcher) || kept.iter().all(|entry| entry.id != searcher.generation.id)
            });
        }
        Ok(())
    }

    /// Reads all of the active generation, once. A damaged copy gives way to the object store's.
    pub(super) async fn verify_active(&self) -> Result<()> {
        let Some(searcher) =
            self.active().filter(|searcher| !self.is_damaged(searcher.generation.id))
        else {
            return Ok(());
        };
        let (id, verified) = (searcher.generation.id, searcher.clone());
        let Some(fault) = blocking(move || Ok(verified.verify().map(String::from))).await? else {
            return Ok(());
        };
        if !self.noting_damage(id, self.archive.fetch_again(id).await)? {
            self.damage.lock().insert(id, fault);
            return Ok(());
        }
        let _opening = self.opening.lock().await;
        if self.is_active(&searcher) {
            self.serve_anew(id).await?;
            self.close(|other| Arc::ptr_eq(other, &searcher));
        }
        Ok(())
    }

    /// While the database is away, those that were kept when it last answered.
    async fn kept(&self) -> Result<Vec<GenerationRecord>> {
        let listed = if self.database.is_down() { None } else { Some(self.registry.list().await) };
        match listed {
            Some(Ok(kept)) => self.last_kept.store(Arc::new(kept)),
            Some(Err(error)) if !is_outage(&error) => return Err(error),
            _ => {}
        }
        Ok(Vec::clone(&self.last_kept.load()))
    }

    fn noting_damage<T>(&self, id: i64, fetched: Result<T>) -> Result<T> {
        if let Some(error) =
            fetched.as_ref().err().filter(|error| ErrorCode::of(error) == ErrorCode::IntegrityCheck)
        {
            tracing::error!("{error:#}");
            self.damage.lock().insert(id, format!("{error:#}"));
        }
        fetched
    }

    async fn catch_up(&self, searcher: &Arc<Searcher>) -> Result<()> {
        let state = self.catalog.state().await?;
        searcher.catch_up(&self.catalog, state.revision).await?;
        searcher.follow_events(&self.events, state.event_offset, self.weights.as_ref()).await
    }

    fn opened(&self, id: i64) -> Option<Arc<Searcher>> {
        self.open.load().iter().find(|searcher| searcher.generation.id == id).cloned()
    }

    fn is_active(&self, searcher: &Arc<Searcher>) -> bool {
        self.active().is_some_and(|active| Arc::ptr_eq(&active, searcher))
    }

    /// Call with `opening` held.
    async fn open(&self, id: i64) -> Result<Arc<Searcher>> {
        let searcher = match self.opened(id) {
            Some(searcher) => searcher,
            None => self.open_anew(id).await?,
        };
        // A write that ended before it joined the list has not been applied to it.
        self.catch_up(&searcher).await?;
        Ok(searcher)
    }

    /// Call with `opening` held.
    async fn serve_anew(&self, id: i64) -> Result<()> {
        let searcher = self.open_anew(id).await?;
        if let Err(error) = self.catch_up(&searcher).await {
            self.close(|other| Arc::ptr_eq(other, &searcher));
            return Err(error);
        }
        self.active.store(Some(searcher));
        Ok(())
    }

    /// Call with `opening` held.
    async fn open_anew(&self, id: i64) -> Result<Arc<Searcher>> {
        if let Some(fault) =
            self.damage.lock().get(&id).filter(|_| self.archive.objects().is_some())
        {
            return Err(ErrorCode::IntegrityCheck.because(fault).into());
        }
        let is_stored = self.noting_damage(id, self.archive.fetch(id).await)?;
        let open = || {
            let folder = self.dir.generation(id);
            blocking(move || Generation::open(id, &folder))
        };
        let is_damaged =
            |opened: &Result<_>| opened.as_ref().is_err_and(|error| !error.is::<NewerFormat>());
        let mut opened = open().await;
        if is_stored && is_damaged(&opened) {
            self.noting_damage(id, self.archive.fetch_again(id).await)?;
            opened = open().await;
        }
        match &opened {
            Err(error) if is_damaged(&opened) => {
                self.damage.lock().insert(id, format!("{error:#}"))
            }
            _ => self.damage.lock().remove(&id),
        };
        let (generation, dir) = (opened?, self.dir.clone());
        let searcher = Arc::new(blocking(move || Searcher::over(generation, &dir)).await?);
        require_servable(&searcher.generation, &self.budget)
            .with_context(|| format!("cannot serve generation {id}"))?;
        self.model.for_scoring(&searcher.generation).await?;
        if is_stored {
            let cold = searcher.clone();
            blocking(move || cold.warm()).await?;
        }
        // The bulk of the changes goes in before writes start to wait for this generation.
        for _ in 0..3 {
            self.catch_up(&searcher).await?;
        }
        searcher.restore_vectors(&self.output).await?;
        let mut open = Vec::clone(&self.open.load());
        if open.len() >= MOST_OPEN {
            open.iter()
                .position(|searcher| !self.is_active(searcher))
                .map(|oldest| open.remove(oldest));
        }
        open.push(searcher.clone());
        self.open.store(Arc::new(open));
        Ok(searcher)
    }

    /// Call with `opening` held.
    fn close(&self, unwanted: impl Fn(&Arc<Searcher>) -> bool) {
        let mut open = Vec::clone(&self.open.load());
        open.retain(|searcher| self.is_active(searcher) || !unwanted(searcher));
        self.open.store(Arc::new(open));
    }
}
