//! Replaces an active generation that has been found damaged.

use anyhow::Result;

use super::{JobRequest, Queue};
use crate::generation::registry::{GenerationRecord, Registry};
use crate::generation::{self, Generation, Manifest};
use crate::inference::ModelChoice;
use crate::serving::GenerationManager;
use crate::store::{DataDir, Database, blocking};

pub struct Repair {
    queue: Queue,
    registry: Registry,
    dir: DataDir,
    /// The server's settings, for when the generation's copy of the model is damaged too.
    choice: ModelChoice,
    /// Each activation gets one try, so a repair that fails is not repeated for ever.
    tried_at: Option<i64>,
}

impl Repair {
    pub fn new(database: &Database, dir: &DataDir, choice: ModelChoice) -> Self {
        let (queue, registry) = (Queue::new(database), Registry::new(database, dir));
        Self { queue, registry, dir: dir.clone(), choice, tried_at: None }
    }

    /// Falls back to the intact generation that was active last, and queues a new one.
    pub async fn consider(&mut self, manager: &GenerationManager) -> Result<()> {
        let pointer = self.registry.pointer().await?;
        let Some(id) = pointer.active_generation.filter(|&id| manager.is_damaged(id)) else {
            return Ok(());
        };
        if self.tried_at == Some(pointer.activations) {
            return Ok(());
        }
        let (kept, dir) = (self.registry.list().await?, self.dir.clone());
        let source =
            kept.iter().find(|entry| entry.id == id).map(|entry| entry.summary.model.clone());
        for entry in kept.iter().filter(|entry| entry.id != id && entry.activation.is_some()) {
            // One that cannot be fetched is not found intact below.
            _ = manager.archive.fetch(entry.id).await;
        }
        let (fallback, has_model) =
            blocking(move || Ok((last_intact(kept, id, &dir), has_intact_model(id, &dir)))).await?;
        let mut request = JobRequest { activate: true, ..JobRequest::default() };
        match fallback {
            Some(fallback) if self.registry.fall_back(pointer, fallback).await? => {
                tracing::warn!(
                    "serving generation {fallback} in place of generation {id}, which is damaged"
                );
                request.automatic = true;
            }
            Some(_) => return Ok(()),
            None if has_model && self.dir.object_store().is_none() => {}
            None => {
                request.choice = ModelChoice {
                    model: self.choice.model.clone().or(source),
                    ..self.choice.clone()
                }
            }
        }
        let job = self.queue.submit(&request).await?.id;
        tracing::info!("queued job {job}, since generation {id} is damaged");
        self.tried_at = Some(pointer.activations);
        Ok(())
    }
}

/// A canary, or one that was held back, is never served unasked.
fn last_intact(mut kept: Vec<GenerationRecord>, damaged: i64, dir: &DataDir) -> Option<i64> {
    kept.retain(|entry| entry.id != damaged && entry.activation.is_some());
    kept.sort_by_key(|entry| entry.activation);
    kept.iter().rev().map(|entry| entry.id).find(|&id| {
        let opened = Generation::open(id, &dir.generation(id));
        opened.is_ok_and(|opened| opened.manifest.checksums.verify(&opened.folder).is_ok())
    })
}

fn has_intact_model(id: i64, dir: &DataDir) -> bool {
    let folder = dir.generation(id);
    Manifest::read(&folder)
        .is_ok_and(|manifest| manifest.checksums.verify_part(&folder, generation::MODEL).is_ok())
}
