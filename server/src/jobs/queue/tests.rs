use std::time::Duration;

use serde_json::json;
use tempfile::TempDir;

use super::*;
use crate::build::{Checkpoint, ReindexStage};
use crate::jobs::ReindexRequest;
use crate::jobs::lease::{Lapse, SIGHTINGS_OF_A_LAPSE};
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
    queue.claim("", Duration::ZERO, &mut Lapse::default()).await.unwrap().unwrap();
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
        sql("INSERT INTO jobs (request, kind, checkpoint, report, status, created_at)
             VALUES ($1, $2, $3, $4, 'running', 0)")
        .bind(request.to_string())
        .bind(if evaluation.is_null() { "reindex" } else { "evaluate" })
        .bind(json!({"stage": stage, "recipe": null, "output_at_snapshot": 9}).to_string())
        .bind(json!({"stage": stage}).to_string())
        .execute(&queue.database)
        .await
        .unwrap();
    }

    let first = queue.claim("", Duration::ZERO, &mut Lapse::default()).await.unwrap().unwrap();
    let JobRequest::Evaluate(request) = first.request else { panic!("not an evaluation") };
    assert_eq!((request.evaluation.0, request.evaluation.1.k), (4, 7));
    let shown = serde_json::to_value(queue.cancel(1).await.unwrap()).unwrap();
    assert_eq!((&shown["kind"], &shown["stage"]), (&json!("evaluate"), &json!("evaluate")));

    let second = queue.claim("", Duration::ZERO, &mut Lapse::default()).await.unwrap().unwrap();
    assert!(matches!(second.request, JobRequest::Reindex(request) if request.force));
    let checkpoint: Checkpoint = serde_json::from_str(&second.checkpoint).unwrap();
    assert_eq!((checkpoint.stage, checkpoint.cached_at_snapshot), (ReindexStage::Graph, 9));
}

/// As after an outage of the database, during which the holder could not renew it.
#[tokio::test]
async fn the_holder_of_a_lapsed_lease_has_time_to_renew_it() {
    let (_folder, queue) = empty_queue().await;
    queue.submit(&ReindexRequest::default()).await.unwrap();
    let (time, mut lapse) = (Duration::from_secs(60), Lapse::default());
    let held = queue.claim("holder", time, &mut lapse).await.unwrap().unwrap();
    for lapsed_at in [1_i64, 2] {
        held.lease.report(&held.report).await.unwrap();
        let lapsing = sql("UPDATE jobs SET lease_until = $1").bind(lapsed_at);
        lapsing.execute(&queue.database).await.unwrap();
        queue.record_crash("other", "died while it had no job").await.unwrap();
        for _ in 1..SIGHTINGS_OF_A_LAPSE {
            assert!(queue.claim("other", time, &mut lapse).await.unwrap().is_none());
        }
    }
    assert_eq!(queue.get(1).await.unwrap().crashes, 0);

    assert!(queue.claim("other", time, &mut lapse).await.unwrap().is_some());
    assert_eq!(queue.get(1).await.unwrap().crashes, 1);
    assert!(held.lease.report(&held.report).await.is_err());
}
