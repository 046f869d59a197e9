//! The stage that makes a built folder a generation.

use anyhow::Result;

use super::request::ReindexRequest;
use crate::build::{Checkpoint, ReindexStage, Report, quality_verdict};
use crate::error::ApiError;
use crate::generation::Manifest;
use crate::generation::registry::{self, NewGeneration};
use crate::jobs::lease::Lease;
use crate::store::sql;

/// Registers the generation, whose files must be synced, and moves the pointer to it unless
/// there is a reason not to. One transaction does this and moves the checkpoint to `clean`.
pub async fn publish(
    lease: &Lease,
    request: &ReindexRequest,
    manifest: &Manifest,
    checkpoint: &mut Checkpoint,
    report: &mut Report,
) -> Result<()> {
    let ReindexRequest { ref label, automatic, activate, .. } = *request;
    let mut transaction = lease.write(report).await?;
    let (id, label, revision) = (lease.job, label.as_deref(), manifest.revision);
    registry::insert(
        &mut transaction,
        NewGeneration {
            id,
            label,
            automatic,
            revision,
            summary: &manifest.summary,
            files: checkpoint.files.as_ref(),
        },
    )
    .await?;

    let pointer = registry::pointer(&mut transaction).await?;
    let obstacle = if Some(pointer.activations) != lease.activations_at_start {
        Some("another was activated while it was being built")
    } else {
        (automatic && pointer.rolled_back)
            .then_some("after a rollback, only a re-index by hand activates")
    };
    let has_gained = manifest.sequence.as_ref().is_some_and(|sequence| sequence.is_blended);
    let is_worth_it = !request.train || has_gained || request.force;
    let wanted = activate && is_worth_it && held_back(request, manifest).is_none();
    if let Some(obstacle) = obstacle.filter(|_| wanted) {
        report.warnings.push(format!("generation {id} was not activated: {obstacle}"));
    } else if wanted {
        registry::point_at(&mut transaction, id, false).await?;
    }
    sql("UPDATE jobs SET generation = id, activated = $2, report = $3 WHERE id = $1")
        .bind(id)
        .bind(wanted && obstacle.is_none())
        .bind(serde_json::to_string(report)?)
        .execute(&mut transaction)
        .await?;
    checkpoint.stage = ReindexStage::Clean;
    lease.save_within(&mut transaction, checkpoint).await?;
    transaction.commit().await
}

/// Why the generation is not to be served, unless the request forces it.
pub fn held_back(request: &ReindexRequest, manifest: &Manifest) -> Option<ApiError> {
    quality_verdict(&manifest.summary).filter(|_| !request.force)
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use serde_json::json;

    use super::*;
    use crate::error::ErrorCode;
    use crate::generation::registry::Registry;
    use crate::jobs::Queue;
    use crate::jobs::lease::LeaseLost;
    use crate::store::{DataDir, Database};

    fn manifest(recall: f64) -> Manifest {
        let summary = json!({
            "model": "hf:a/b", "device": "cpu", "items": 1, "items_without_vector": 0, "dim": 1,
            "metric": "dot", "ef": 1, "recall": recall, "disk_bytes": 0, "whitened": false,
            "events": 0, "tuning": {"ranker": "default", "examples": 0, "inherited": false},
        });
        let settings = json!({
            "model": "hf:a/b", "fingerprint": "", "known_since": 0, "text_fields": [], "whitening": false,
            "events": crate::behavior::EventRules::default(),
        });
        let manifest = json!({
            "format": 1, "revision": 0, "recipe": settings, "summary": summary, "checksums": {},
            "blend": {"vector_length": 1, "behavior_weight": 0},
        });
        serde_json::from_value(manifest).unwrap()
    }

    fn request(force: bool) -> ReindexRequest {
        ReindexRequest { activate: true, force, ..ReindexRequest::default() }
    }

    async fn claimed(queue: &Queue) -> Lease {
        queue.submit(&request(false)).await.unwrap();
        queue.claim("", Duration::ZERO, &mut Default::default()).await.unwrap().unwrap().lease
    }

    async fn finish(lease: &Lease, force: bool, recall: f64) -> Result<()> {
        let (request, manifest, mut report) = (request(force), manifest(recall), Report::default());
        publish(lease, &request, &manifest, &mut Checkpoint::default(), &mut report).await?;
        lease.finish(&report, held_back(&request, &manifest).as_ref()).await
    }

    #[tokio::test]
    async fn only_a_held_lease_publishes_and_low_recall_is_kept_but_not_served() {
        let folder = tempfile::tempdir().unwrap();
        let dir = DataDir::new(folder.path()).unwrap();
        let database = Database::open(&dir).await.unwrap();
        let (queue, registry) = (Queue::new(&database), Registry::new(&database, &dir));
        let kept = async || {
            Vec::from_iter(
                registry.list().await.unwrap().iter().map(|entry| (entry.id, entry.active)),
            )
        };

        let overtaken = claimed(&queue).await;
        let canceled =
            queue.claim("", Duration::ZERO, &mut Default::default()).await.unwrap().unwrap().lease;
        assert!(finish(&overtaken, false, 1.0).await.unwrap_err().is::<LeaseLost>());
        queue.cancel(canceled.job).await.unwrap();
        assert!(finish(&canceled, false, 1.0).await.unwrap_err().is::<LeaseLost>());
        assert_eq!(kept().await, []);

        finish(&claimed(&queue).await, false, 0.94).await.unwrap();
        assert_eq!(queue.get(2).await.unwrap().error.unwrap().code, ErrorCode::QualityCheck);
        assert_eq!(kept().await, [(2, false)]);
        finish(&claimed(&queue).await, true, 0.94).await.unwrap();
        assert_eq!(kept().await, [(3, true), (2, false)]);
    }

    #[tokio::test]
    async fn an_activation_during_a_job_stands() {
        let folder = tempfile::tempdir().unwrap();
        let database = Database::open(&DataDir::new(folder.path()).unwrap()).await.unwrap();
        let queue = Queue::new(&database);
        for _ in 0..2 {
            finish(&claimed(&queue).await, false, 1.0).await.unwrap();
        }

        let running = claimed(&queue).await;
        let mut rollback = database.write().await.unwrap();
        registry::point_at(&mut rollback, 1, true).await.unwrap();
        rollback.commit().await.unwrap();
        finish(&running, false, 1.0).await.unwrap();

        let job = queue.get(3).await.unwrap();
        assert_eq!((job.generation, job.activated), (Some(3), false));
        assert!(job.report.warnings[0].contains("another was activated"));
        assert_eq!(registry::pointer(&database).await.unwrap().active_generation, Some(1));
    }
}
