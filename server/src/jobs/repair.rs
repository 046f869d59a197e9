//! Replaces an active generation that has been found damaged.

use anyhow::Result;
use nextup_model::ModelSource;

use super::schedule::{has_paused_after, may_recover};
use super::{Queue, ReindexRequest, SequenceChoice};
use crate::behavior::{EventChoice, EventRules};
use crate::error::ErrorCode;
use crate::generation::registry::{GenerationRecord, Registry};
use crate::generation::{self, Manifest, NewerFormat};
use crate::inference::ModelChoice;
use crate::serving::GenerationManager;
use crate::serving::integrity::{self, damage_in, is_damage};
use crate::store::{DataDir, Database, blocking};

pub struct Repair {
    queue: Queue,
    registry: Registry,
    dir: DataDir,
    /// The server's settings, for what the damaged generation can no longer say.
    choice: ModelChoice,
    last: Option<Attempt>,
}

struct Attempt {
    job: i64,
    /// The pointer's count, which says whether the same generation is still active.
    activations: i64,
    tries: u32,
}

impl Repair {
    pub fn new(database: &Database, dir: &DataDir, choice: ModelChoice) -> Self {
        let (queue, registry) = (Queue::new(database), Registry::new(database, dir));
        Self { queue, registry, dir: dir.clone(), choice, last: None }
    }

    /// Falls back to the intact generation that was active last, and queues a new one.
    pub async fn consider(&mut self, manager: &GenerationManager) -> Result<()> {
        let pointer = self.registry.pointer().await?;
        let Some(id) = pointer.active_generation.filter(|&id| manager.is_damaged(id)) else {
            return Ok(());
        };
        let last = self.last.as_ref().filter(|last| last.activations == pointer.activations);
        if let Some(last) = last {
            match self.queue.get(last.job).await {
                Ok(job) if may_recover(&job) && has_paused_after(&job, last.tries) => {}
                // The database was restored to before that job.
                Err(error) if ErrorCode::of(&error) == ErrorCode::NotFound => {}
                other => return other.map(drop),
            }
        }
        let tries = last.map_or(0, |last| last.tries) + 1;
        let (kept, dir) = (self.registry.list().await?, self.dir.clone());
        let source =
            kept.iter().find(|record| record.id == id).map(|record| record.summary.model.clone());
        for record in kept.iter().filter(|record| record.id != id && record.activation.is_some()) {
            match manager.archive().fetch(record.id).await {
                // It is then not found intact below.
                Err(error) if is_damage(&error) || ErrorCode::of(&error) == ErrorCode::NotFound => {
                }
                fetched => _ = fetched?,
            }
        }
        let own = self.choice.clone();
        let (fallback, mut request) = blocking(move || {
            let fallback = last_intact(kept, id, &dir)?;
            Ok((fallback, rebuild_request(id, source, fallback, own, &dir)?))
        })
        .await?;
        request.sequence = SequenceChoice::Of(id);
        if let Some(fallback) = fallback {
            if !self.registry.fall_back(pointer, fallback).await? {
                return Ok(());
            }
            tracing::warn!(
                "serving generation {fallback} in place of generation {id}, which is damaged"
            );
            request.automatic = true;
        }
        let job = self.queue.submit(&request).await?.id;
        tracing::info!("queued job {job}, since generation {id} is damaged");
        self.last = Some(Attempt { job, activations: pointer.activations, tries });
        Ok(())
    }
}

/// A canary, or one that was held back, is never served unasked. One that cannot be read just now
/// is an error, so that the repair waits for it rather than go further back.
fn last_intact(
    mut kept: Vec<GenerationRecord>,
    damaged: i64,
    dir: &DataDir,
) -> Result<Option<i64>> {
    kept.retain(|record| record.id != damaged && record.activation.is_some());
    kept.sort_by_key(|record| record.activation);
    for id in kept.iter().rev().map(|record| record.id) {
        match integrity::verify(&dir.generation(id), "") {
            Err(error) if is_damage(&error) || error.is::<NewerFormat>() => {}
            verified => return verified.map(|()| Some(id)),
        }
    }
    Ok(None)
}

/// The job that builds a generation with the damaged one's model and settings, whichever generation
/// is active meanwhile.
fn rebuild_request(
    damaged: i64,
    source: Option<ModelSource>,
    fallback: Option<i64>,
    own: ModelChoice,
    dir: &DataDir,
) -> Result<ReindexRequest> {
    let folder = dir.generation(damaged);
    let settings = Manifest::read_if_intact(&folder)?.map(|manifest| manifest.settings);
    let active = fallback.map(|id| Manifest::read(&dir.generation(id))).transpose()?;
    let active = active.map(|manifest| manifest.settings);
    let can_inherit = match &active {
        Some(active) => {
            let has_source = source.as_ref() == Some(&active.model);
            settings.as_ref().map_or(has_source, |settings| settings.has_space_of(active))
        }
        None => {
            let damage = damage_in(integrity::verify(&folder, generation::MODEL))?;
            damage.is_none() && dir.object_store().is_none()
        }
    };
    let mut request = ReindexRequest { activate: true, ..ReindexRequest::default() };
    let pictures = match &settings {
        Some(built) => {
            let inherited =
                active.as_ref().or(Some(built).filter(|_| dir.object_store().is_none()));
            let inherited = inherited.and_then(|settings| settings.pictures.as_ref());
            own.pictures.repeating(built.pictures.as_ref(), inherited)
        }
        None if own.pictures.field.is_some() => own.pictures.clone(),
        None => own.pictures.access(),
    };
    if !can_inherit {
        request.choice = own.repeating(source, settings.as_ref(), &folder);
    }
    request.choice.pictures = pictures;
    if let Some(EventRules { weights, half_life }) = settings.map(|settings| settings.events) {
        request.events = EventChoice { weights: Some(weights), half_life: Some(half_life) };
    }
    Ok(request)
}
