//! The generations that a process has open, kept in step with the database.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result};
use arc_swap::{ArcSwap, ArcSwapOption};
use nextup_model::DeviceRequest;
use tokio::sync::{Mutex, Notify};

use super::{Live, Position};
use crate::budget::Budget;
use crate::catalog::Catalog;
use crate::generation::registry::Registry;
use crate::generation::{Generation, NewerFormat};
use crate::inference::{EncoderOutput, ServingModel, require_servable};
use crate::store::{DataDir, Database, blocking, now_millis};

/// The active generation, and those that requests have lately named.
const MOST_OPEN: usize = 4;
/// An open generation has every new item encoded for it, perhaps by another model.
const IDLE_MILLIS: i64 = 300_000;
const POLL: Duration = Duration::from_millis(100);
/// Verifying reads every file, which must not hold up a start.
const VERIFY_AFTER: Duration = Duration::from_secs(3);
const PAUSE_AFTER_ERROR: Duration = Duration::from_secs(2);

pub struct Library {
    pub model: Arc<ServingModel>,
    budget: Budget,
    dir: DataDir,
    catalog: Catalog,
    registry: Registry,
    output: EncoderOutput,
    active: ArcSwapOption<Live>,
    /// Oldest first.
    open: ArcSwap<Vec<Arc<Live>>>,
    /// Held while a generation is opened or made active. Writes never wait for it.
    opening: Mutex<()>,
    /// Why the active generation is not the one being served.
    trouble: ArcSwapOption<String>,
    /// What was wrong with each generation that failed to open or to verify, for as long as it is kept.
    damage: std::sync::Mutex<BTreeMap<i64, String>>,
    changed: Notify,
}

impl Library {
    pub async fn new(
        database: &Database,
        dir: &DataDir,
        budget: Budget,
        device: DeviceRequest,
    ) -> Result<Self> {
        Ok(Self {
            model: ServingModel::new(budget, device),
            budget,
            dir: dir.clone(),
            catalog: Catalog::new(database),
            registry: Registry::new(database, dir),
            output: EncoderOutput::open(dir).await?,
            active: ArcSwapOption::empty(),
            open: ArcSwap::default(),
            opening: Mutex::default(),
            trouble: ArcSwapOption::empty(),
            damage: Default::default(),
            changed: Notify::new(),
        })
    }

    /// A request keeps what this returns, whatever is swapped in meanwhile.
    pub fn active(&self) -> Option<Arc<Live>> {
        self.active.load_full()
    }

    pub fn trouble(&self) -> Option<Arc<String>> {
        self.trouble.load_full()
    }

    pub fn is_damaged(&self, id: i64) -> bool {
        self.damage().contains_key(&id)
    }

    /// What is wrong with the kept generations that were found damaged.
    pub async fn damage_reports(&self) -> Result<Vec<String>> {
        if !self.damage().is_empty() {
            let kept = self.registry.list().await?;
            self.damage().retain(|id, _| kept.iter().any(|entry| entry.id == *id));
        }
        Ok(self.damage().values().cloned().collect())
    }

    /// A kept generation, by id or label.
    pub async fn named(&self, name: &str) -> Result<Arc<Live>> {
        let id = self.registry.find(name).await?.id;
        if let Some(live) = self.opened(id) {
            live.named_at.store(now_millis(), Relaxed);
            self.catch_up(&live).await?;
            return Ok(live);
        }
        let _opening = self.opening.lock().await;
        self.open(id).await
    }

    /// When this returns, every write committed before the call applies to every request.
    pub async fn follow_writes(&self) -> Result<()> {
        let revision = self.catalog.state().await?.revision;
        for live in self.open.load_full().iter() {
            live.catch_up(&self.catalog, revision).await?;
        }
        self.changed.notify_one();
        Ok(())
    }

    /// Swaps in the generation that the pointer names, once it has caught up.
    pub async fn follow_pointer(&self) -> Result<()> {
        let serving = || self.active().map(|live| live.generation.id);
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
        self.close(|live| replaced.as_ref().is_some_and(|replaced| Arc::ptr_eq(live, replaced)));
        Ok(())
    }

    /// Encodes every pending item that has room among the fresh vectors.
    pub async fn encode_pending(&self, live: &Arc<Live>) -> Result<()> {
        while live.encode_some(&self.output, &self.model).await? {}
        Ok(())
    }

    /// Follows what other processes write, and encodes new items, for ever.
    pub async fn follow(&self) {
        let writes = repeat("follow the catalogue", || async {
            self.follow_writes().await?;
            let position = self.active().map(|live| Position::of(&live));
            position.map_or(Ok(()), |position| position.announce(&self.dir))?;
            tokio::time::sleep(POLL).await;
            Ok(())
        });
        let pointer = repeat("serve the active generation", || async {
            self.follow_pointer().await?;
            if self.open.load().len() > 1 {
                let _opening = self.opening.lock().await;
                let kept = self.registry.list().await?;
                let is_idle =
                    |live: &Live| now_millis() - live.named_at.load(Relaxed) > IDLE_MILLIS;
                self.close(|live| {
                    is_idle(live) || kept.iter().all(|entry| entry.id != live.generation.id)
                });
            }
            tokio::time::sleep(POLL).await;
            Ok(())
        });
        let vectors = repeat("encode new items", || async {
            // The active generation goes first, and the others get a turn when it has no work.
            for live in self.active().iter().chain(self.open.load_full().iter()) {
                if live.encode_some(&self.output, &self.model).await? {
                    return Ok(());
                }
            }
            self.changed.notified().await;
            Ok(())
        });
        let checksums = repeat("verify the active generation", || async {
            tokio::time::sleep(VERIFY_AFTER).await;
            if let Some(live) = self.active() {
                let id = live.generation.id;
                let fault = blocking(move || Ok(live.verify().map(String::from))).await?;
                self.damage().extend(fault.map(|fault| (id, fault)));
            }
            Ok(())
        });
        tokio::join!(writes, pointer, vectors, checksums);
    }

    async fn catch_up(&self, live: &Arc<Live>) -> Result<()> {
        live.catch_up(&self.catalog, self.catalog.state().await?.revision).await
    }

    fn damage(&self) -> MutexGuard<'_, BTreeMap<i64, String>> {
        self.damage.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn opened(&self, id: i64) -> Option<Arc<Live>> {
        self.open.load().iter().find(|live| live.generation.id == id).cloned()
    }

    fn is_active(&self, live: &Arc<Live>) -> bool {
        self.active().is_some_and(|active| Arc::ptr_eq(&active, live))
    }

    /// Call with `opening` held.
    async fn open(&self, id: i64) -> Result<Arc<Live>> {
        let live = match self.opened(id) {
            Some(live) => live,
            None => {
                let dir = self.dir.clone();
                let opened = blocking(move || Generation::open(id, &dir.generation(id))).await;
                match &opened {
                    Err(error) if !error.is::<NewerFormat>() => {
                        self.damage().insert(id, format!("{error:#}"))
                    }
                    _ => self.damage().remove(&id),
                };
                let (generation, dir) = (opened?, self.dir.clone());
                let live = Arc::new(blocking(move || Live::over(generation, &dir)).await?);
                require_servable(&live.generation, &self.budget)
                    .with_context(|| format!("cannot serve generation {id}"))?;
                self.model.for_scoring(&live.generation).await?;
                // The bulk of the changes goes in before writes start to wait for this generation.
                for _ in 0..3 {
                    self.catch_up(&live).await?;
                }
                live.restore_vectors(&self.output).await?;
                let mut open = Vec::clone(&self.open.load());
                if open.len() >= MOST_OPEN {
                    open.iter()
                        .position(|live| !self.is_active(live))
                        .map(|oldest| open.remove(oldest));
                }
                open.push(live.clone());
                self.open.store(Arc::new(open));
                live
            }
        };
        // A write that ended before it joined the list has not been applied to it.
        self.catch_up(&live).await?;
        Ok(live)
    }

    /// Call with `opening` held.
    fn close(&self, unwanted: impl Fn(&Arc<Live>) -> bool) {
        let mut open = Vec::clone(&self.open.load());
        open.retain(|live| self.is_active(live) || !unwanted(live));
        self.open.store(Arc::new(open));
    }
}

/// Repeats `step` for ever. An error is logged once, however often it recurs.
pub async fn repeat<F: Future<Output = Result<()>>>(purpose: &str, mut step: impl FnMut() -> F) {
    let mut last_error = None;
    loop {
        let error = step().await.err().map(|error| format!("{error:#}"));
        if let Some(message) = &error {
            if error != last_error {
                tracing::error!("cannot {purpose}: {message}");
            }
            tokio::time::sleep(PAUSE_AFTER_ERROR).await;
        }
        last_error = error;
    }
}
