use std::time::Duration;

use serde_json::json;
use tempfile::TempDir;

use super::*;
use crate::build::{Checkpoint, ReindexStage};
use crate::jobs::ReindexRequest;
use crate::store::DataDir;

async fn empty_queue() -> (TempDir, Queue) {
    let folder = TempDir::new().unwrap();
    let database = Database::open(&DataDir::new(folder.path()).unwrap()).await.unwrap();
    (folder, Queue::new(&database))
}

#[tokio::test]
async fn a_request_joins_an_identical_job_and_an_automatic_one_joins_any_reindex() {
    let (_folder, queue) = empty_queue().await;
    let submit = async |request: ReindexRequest| queue.submit(&request).await.map(|job| job.id);
    let labelled = || ReindexRequest { label: Some("b".into()), ..ReindexRequest::default() };

    assert_eq!(submit(ReindexRequest::default()).await.unwrap(), 1);
    assert_eq!(submit(ReindexRequest::default()).await.unwrap(), 1);
    queue.claim("", Duration::ZERO).await.unwrap().unwrap();
    assert_eq!(submit(ReindexRequest { automatic: true, ..Default::default() }).await.unwrap(), 1);
    assert_eq!(submit(ReindexRequest::default()).await.unwrap(), 2);

    assert_eq!(submit(labelled()).await.unwrap(), 3);
    let taken = submit(ReindexRequest { force: true, ..labelled() }).await.unwrap_err();
    assert_eq!(ErrorCode::of(&taken), ErrorCode::Conflict);
}

/// The first release had one request and one checkpoint for both kinds of job.
#[tokio::test]
async fn jobs_that_the_first_release_left_unfinished_are_claimed_as_their_kind() {
    let (_folder, queue) = empty_queue().await;
    let protocol = json!({
        "task": "next-item", "split": "leave-one-out", "cutoff": null, "k": 7, "max_users": 50000,
    });
    for (evaluation, stage) in [(json!([4, protocol]), "evaluate"), (json!(null), "graph")] {
        let request = json!({
            "choice": {"model": null, "precision": null, "text_fields": null, "whitening": null},
            "events": {"weights": null, "half_life": null}, "evaluation": evaluation, "device": null,
            "label": null, "activate": false, "force": true, "full": false, "automatic": false,
        });
        sql("INSERT INTO jobs (request, evaluates, checkpoint, report, status, created_at)
             VALUES ($1, $2, $3, $4, 'running', 0)")
        .bind(request.to_string())
        .bind(!evaluation.is_null())
        .bind(json!({"stage": stage, "recipe": null, "output_at_snapshot": 9}).to_string())
        .bind(json!({"stage": stage}).to_string())
        .execute(&queue.database)
        .await
        .unwrap();
    }

    let first = queue.claim("", Duration::ZERO).await.unwrap().unwrap();
    let JobRequest::Evaluate(request) = first.request else { panic!("not an evaluation") };
    assert_eq!((request.evaluation.0, request.evaluation.1.k), (4, 7));
    let shown = serde_json::to_value(queue.cancel(1).await.unwrap()).unwrap();
    assert_eq!((&shown["kind"], &shown["stage"]), (&json!("evaluate"), &json!("evaluate")));

    let second = queue.claim("", Duration::ZERO).await.unwrap().unwrap();
    assert!(matches!(second.request, JobRequest::Reindex(request) if request.force));
    let checkpoint: Checkpoint = serde_json::from_str(&second.checkpoint).unwrap();
    assert_eq!((checkpoint.stage, checkpoint.cached_at_snapshot), (ReindexStage::Graph, 9));
}
