//! What a job tells about itself while it runs.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use nextup_index::BuildReport;
use nextup_model::{EncoderStats, Replayed};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::evaluate::Evaluation;
use crate::generation::{Comparison, Tuning};

const MOST_LISTED_ITEMS: usize = 100;

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum Stage {
    #[default]
    Prepare,
    Snapshot,
    Encode,
    Graph,
    Behavior,
    Tune,
    Check,
    Publish,
    Clean,
    /// The only stage of a job that evaluates.
    Evaluate,
}

/// Each stage's share of the progress, and its seconds an item until a job has measured them.
const STAGES: [(Stage, f64, f64); 9] = [
    (Stage::Prepare, 0.02, 0.0),
    (Stage::Snapshot, 0.03, 1e-5),
    (Stage::Encode, 0.5, 2e-3),
    (Stage::Graph, 0.28, 5e-4),
    (Stage::Behavior, 0.04, 2e-5),
    (Stage::Tune, 0.06, 2e-5),
    (Stage::Check, 0.05, 2e-5),
    (Stage::Publish, 0.01, 0.0),
    (Stage::Clean, 0.01, 2e-6),
];

impl Stage {
    pub fn next(self) -> Self {
        STAGES.iter().map(|&(stage, ..)| stage).find(|&stage| stage > self).unwrap_or(self)
    }
}

impl std::fmt::Display for Stage {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.serialize(formatter)
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Report {
    pub stage: Stage,
    pub stage_progress: f64,
    pub eta_seconds: Option<f64>,
    pub items: u32,
    /// Items whose vectors were computed since the job last started its encode stage.
    pub items_encoded: u32,
    pub items_reused: u32,
    pub items_without_vector: u32,
    /// The first of those.
    pub unencoded_items: Vec<UnencodedItem>,
    /// With several workers, how many chunks each has encoded.
    pub chunks_by_worker: BTreeMap<String, i64>,
    /// Whether the object store is away, and the job waits for it.
    pub waits_for_store: bool,
    /// What its worker holds now.
    pub memory_bytes: u64,
    pub peak_memory_bytes: u64,
    pub peak_gpu_bytes: Option<u64>,
    pub device: Option<String>,
    /// What is wrong with the GPU, if the job has given it up.
    pub gpu_fault: Option<String>,
    #[schema(value_type = Object)]
    pub sizes: Sizes,
    pub recall: Option<f64>,
    /// The bundle's reference cases.
    #[schema(value_type = Option<Object>)]
    pub cases: Option<Replayed>,
    pub events: u64,
    /// Those of them that count for nothing, since the catalogue lacks their item.
    pub events_of_unknown_items: u64,
    pub tuning: Option<Tuning>,
    pub comparison: Option<Comparison>,
    #[schema(value_type = Option<Object>)]
    pub evaluation: Option<Evaluation>,
    pub stage_seconds: BTreeMap<Stage, f64>,
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct UnencodedItem {
    pub id: String,
    pub reason: String,
}

/// What the job derived from the budget.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Sizes {
    pub job_share_bytes: u64,
    pub gpu_budget_bytes: Option<u64>,
    pub largest_chunk: usize,
    pub encoder: Option<EncoderStats>,
    /// Those of a user tower and of a ranker.
    pub graphs: BTreeMap<String, EncoderStats>,
    pub graph: Option<BuildReport>,
}

impl Report {
    /// From 0 to 1, over all stages.
    pub fn progress(&self) -> f64 {
        if self.stage == Stage::Evaluate {
            return self.stage_progress;
        }
        let done = |&(stage, share, _): &(Stage, f64, f64)| match stage.cmp(&self.stage) {
            std::cmp::Ordering::Less => share,
            std::cmp::Ordering::Equal => share * self.stage_progress,
            std::cmp::Ordering::Greater => 0.0,
        };
        STAGES.iter().map(done).sum::<f64>().min(1.0)
    }

    pub fn forget_vectors(&mut self) {
        (self.items_encoded, self.items_reused, self.items_without_vector) = (0, 0, 0);
        self.unencoded_items.clear();
    }

    pub fn list_unencoded(&mut self, id: &str, reason: &str) {
        self.items_without_vector += 1;
        if self.unencoded_items.len() < MOST_LISTED_ITEMS {
            self.unencoded_items.push(UnencodedItem { id: id.into(), reason: reason.into() });
        }
    }
}

#[derive(Clone)]
pub struct Progress(Arc<Mutex<ProgressState>>);

struct ProgressState {
    report: Report,
    /// The last successful job's, whose pace predicts this one's.
    previous: Option<Report>,
    /// The stage's seconds are counted up to here.
    counted_until: Instant,
    /// When the stage's pace began to be measured, and how far it had come by then.
    paced_from: Option<(Instant, f64)>,
}

impl Progress {
    pub fn new(report: Report, previous: Option<Report>) -> Self {
        Self(Arc::new(Mutex::new(ProgressState {
            report,
            previous,
            counted_until: Instant::now(),
            paced_from: None,
        })))
    }

    pub fn enter(&self, stage: Stage) {
        let mut tracked = self.0.lock();
        tracked.count_time();
        (tracked.report.stage, tracked.report.stage_progress, tracked.paced_from) =
            (stage, 0.0, None);
    }

    /// `share` is how much of the stage is done.
    pub fn advance(&self, share: f64) {
        let mut tracked = self.0.lock();
        tracked.report.stage_progress = share.clamp(tracked.report.stage_progress, 1.0);
        if share > 0.0 && tracked.paced_from.is_none() {
            tracked.paced_from = Some((Instant::now(), share));
        }
    }

    /// The work so far says nothing about the pace of what follows.
    pub fn restart_pace(&self) {
        self.0.lock().paced_from = None;
    }

    pub fn update(&self, change: impl FnOnce(&mut Report)) {
        change(&mut self.0.lock().report);
    }

    pub fn warn(&self, warning: String) {
        tracing::warn!("{warning}");
        self.update(|report| {
            report.warnings.retain(|earlier| *earlier != warning);
            report.warnings.push(warning);
        });
    }

    pub fn report(&self) -> Report {
        let mut tracked = self.0.lock();
        tracked.count_time();
        Report { eta_seconds: tracked.seconds_left().map(f64::ceil), ..tracked.report.clone() }
    }
}

impl ProgressState {
    fn count_time(&mut self) {
        let since = std::mem::replace(&mut self.counted_until, Instant::now());
        let seconds = self.report.stage_seconds.entry(self.report.stage).or_default();
        *seconds = ((*seconds + since.elapsed().as_secs_f64()) * 1e4).round() / 1e4;
    }

    fn seconds_left(&self) -> Option<f64> {
        let Report { stage: current, stage_progress: done, items, .. } = self.report;
        let expected = |&(stage, _, usual): &(Stage, f64, f64)| {
            let previous = self.previous.as_ref();
            let measured = previous
                .and_then(|job| Some(job.stage_seconds.get(&stage)? / f64::from(job.items.max(1))));
            let whole = measured.unwrap_or(usual) * f64::from(items);
            match self.paced_from {
                _ if stage != current => whole,
                Some((since, from)) if done > from => {
                    since.elapsed().as_secs_f64() * (1.0 - done) / (done - from)
                }
                _ => whole * (1.0 - done),
            }
        };
        (items > 0)
            .then(|| STAGES.iter().filter(|(stage, ..)| *stage >= current).map(expected).sum())
    }
}
