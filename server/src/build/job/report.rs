//! What a job reports about itself. It is stored with the job, and is most of the job's JSON.

use std::collections::BTreeMap;

use nextup_index::BuildReport;
use nextup_model::{EncoderStats, Replayed};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::stage::Stage;
use super::training::Training;
use crate::evaluate::Evaluation;
use crate::generation::{Comparison, Tuning};

pub const MOST_LISTED_ITEMS: usize = 100;

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Report {
    pub stage: Stage,
    pub stage_progress: f64,
    /// From 0 to 1, over all stages. The jobs table has a column for it.
    #[serde(skip)]
    pub overall_progress: f64,
    /// Null unless an earlier job had the same request and as much to do.
    pub eta_seconds: Option<f64>,
    /// What is left of a stage that encodes, once its pace is known.
    pub stage_eta_seconds: Option<f64>,
    pub items: u32,
    /// Items whose vectors were computed since the job last started its encode stage.
    pub items_encoded: u32,
    pub items_reused: u32,
    pub items_without_vector: u32,
    /// The first of those.
    pub unencoded_items: Vec<UnencodedItem>,
    /// Null if the generation has no pictures.
    pub pictures: Option<PictureReport>,
    /// With several workers, how many chunks each has encoded.
    pub chunks_by_worker: BTreeMap<String, i64>,
    /// Whether the object store is down, and the job waits for it.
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
    pub training: Option<Training>,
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

/// What became of the items' pictures. Each count is of items.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct PictureReport {
    pub items_encoded: u32,
    pub items_reused: u32,
    pub items_without_vector: u32,
    /// The first of those.
    pub unencoded_items: Vec<UnencodedItem>,
    /// Null if there was nothing to encode.
    pub device: Option<String>,
}

/// What the job derived from the budget.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Sizes {
    pub job_share_bytes: u64,
    pub gpu_budget_bytes: Option<u64>,
    pub largest_chunk: usize,
    pub encoder: Option<EncoderStats>,
    /// Those of a user tower and of a reranker.
    pub graphs: BTreeMap<String, EncoderStats>,
    pub graph: Option<BuildReport>,
}

impl Report {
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
