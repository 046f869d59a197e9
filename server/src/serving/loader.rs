//! Turns a generation's files into a searcher, and keeps track of which files are damaged.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::{Context, Result};
use parking_lot::Mutex;

use super::integrity::{self, damage_in, is_damage};
use super::kept::KeptGenerations;
use super::searcher::Searcher;
use crate::budget::Budget;
use crate::error::ErrorCode;
use crate::generation::Generation;
use crate::generation::archive::Archive;
use crate::generation::registry::write_protect;
use crate::inference::{ServingModel, require_servable};
use crate::pictures::PictureChoice;
use crate::store::Scratch;
use crate::store::{DataDir, blocking};

pub struct Loader {
    pub archive: Archive,
    pub scratch: Scratch,
    dir: DataDir,
    budget: Budget,
    model: Arc<ServingModel>,
    /// The process's own root and networks win over those of any generation.
    pictures: PictureChoice,
    /// What is wrong with each damaged generation, and the timeline in which that was found.
    damage: Mutex<BTreeMap<i64, (String, u64)>>,
    /// Whether checksums are verified before a generation is served, and not only afterwards.
    verifies_first: AtomicBool,
}

pub enum Integrity {
    Intact,
    Damaged,
    /// It was damaged, and the object store's copy has taken its place on the disk.
    Replaced,
}

impl Loader {
    pub fn new(
        archive: Archive,
        dir: &DataDir,
        budget: Budget,
        model: Arc<ServingModel>,
        pictures: PictureChoice,
    ) -> Self {
        // The server runs no jobs while it uses their share of the budget.
        let scratch = Scratch::new(dir.path(), budget.split().job.total_bytes);
        let (damage, verifies_first) = Default::default();
        Self { archive, scratch, dir: dir.clone(), budget, model, pictures, damage, verifies_first }
    }

    pub fn verify_first_from_now_on(&self) {
        self.verifies_first.store(true, Relaxed);
    }

    pub fn is_damaged(&self, id: i64) -> bool {
        self.damage.lock().contains_key(&id)
    }

    pub fn damage_reports(&self) -> Vec<String> {
        self.damage.lock().values().map(|(report, _)| report.clone()).collect()
    }

    pub fn forget_damage_except_in(&self, kept: &[i64]) {
        self.damage.lock().retain(|id, _| kept.contains(id));
    }

    /// The searcher has none of the changes since its generation yet.
    pub async fn load(&self, id: i64, timeline: u64) -> Result<Arc<Searcher>> {
        // In another timeline, an id may be that of another generation.
        self.damage.lock().retain(|_, (_, found_in)| *found_in == timeline);
        let known_damage = self.damage.lock().get(&id).map(|(report, _)| report.clone());
        if let Some(report) = known_damage.as_ref().filter(|_| self.archive.objects().is_some()) {
            // The store's copy has been tried too.
            return Err(ErrorCode::IntegrityCheck.because(report).into());
        }
        let verifies = known_damage.is_some() || self.verifies_first.load(Relaxed);
        let opened = self.fetch_and_open(id, verifies).await;
        let (mut generation, is_fetched) = self.noting_damage(id, timeline, opened)?;
        self.damage.lock().remove(&id);
        if let Some(settings) = &mut generation.manifest.settings.pictures {
            self.pictures.override_access(settings);
        }

        let (scratch, budget) = (self.scratch.clone(), self.budget);
        let searcher = blocking(move || {
            write_protect(&generation.folder);
            require_servable(&generation, &budget)
                .with_context(|| format!("cannot serve generation {id}"))?;
            let searcher = Searcher::new(generation, &scratch, timeline)?;
            searcher.is_verified.store(verifies, Relaxed);
            searcher.adapt_to_page_cache();
            if is_fetched {
                searcher.warm()?;
            }
            Ok(Arc::new(searcher))
        })
        .await?;
        self.model.for_scoring(&searcher.generation).await?;
        self.model.for_sequence(&searcher.generation).await?;
        Ok(searcher)
    }

    /// Checks the checksums of an open generation the first time, and its lengths after that.
    pub async fn check(
        &self,
        searcher: &Arc<Searcher>,
        kept: &KeptGenerations,
    ) -> Result<Integrity> {
        let (id, checked) = (searcher.generation.id, searcher.clone());
        if self.is_damaged(id) {
            return Ok(Integrity::Damaged);
        }
        if searcher.is_replaced.load(Relaxed) {
            return Ok(Integrity::Replaced);
        }
        let report = blocking(move || {
            checked.adapt_to_page_cache();
            let Generation { folder, manifest, .. } = &*checked.generation;
            let report = damage_in(match checked.is_verified.load(Relaxed) {
                true => manifest.checksums.verify_lengths(folder),
                false => manifest.checksums.verify(folder),
            })?;
            checked.is_verified.store(report.is_none(), Relaxed);
            Ok(report)
        });
        let Some(report) = report.await? else { return Ok(Integrity::Intact) };
        // A generation that a clean-up has removed meanwhile is not damaged.
        if !searcher.generation.folder.exists() && !kept.ids().await?.contains(&id) {
            return Ok(Integrity::Intact);
        }
        let replaced = match self.archive.fetch_again(id).await {
            Ok(true) => {
                searcher.is_replaced.store(true, Relaxed);
                Ok(Integrity::Replaced)
            }
            Ok(false) => Err(ErrorCode::IntegrityCheck.because(&report).into()),
            Err(error) => Err(error.context(report.clone())),
        };
        match self.noting_damage(id, searcher.timeline, replaced) {
            Err(error) if is_damage(&error) => Ok(Integrity::Damaged),
            replaced => {
                replaced.inspect(|_| tracing::warn!("fetched generation {id} again: {report}"))
            }
        }
    }

    /// Also says whether the generation is one of the object store's.
    async fn fetch_and_open(&self, id: i64, verifies: bool) -> Result<(Generation, bool)> {
        let open = || {
            let folder = self.dir.generation(id);
            blocking(move || {
                verifies.then(|| integrity::verify(&folder, "")).transpose()?;
                integrity::open(id, &folder)
            })
        };
        let is_stored = self.archive.fetch(id).await?;
        let generation = match open().await {
            Err(error) if is_stored && is_damage(&error) => {
                tracing::warn!("fetching generation {id} again: {error:#}");
                self.archive.fetch_again(id).await?;
                open().await?
            }
            opened => opened?,
        };
        Ok((generation, is_stored))
    }

    fn noting_damage<T>(&self, id: i64, timeline: u64, outcome: Result<T>) -> Result<T> {
        if let Some(error) = outcome.as_ref().err().filter(|error| is_damage(error))
            && self.damage.lock().insert(id, (format!("{error:#}"), timeline)).is_none()
        {
            tracing::error!("generation {id} is damaged: {error:#}");
        }
        outcome
    }
}
