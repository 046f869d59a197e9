//! Runs a model as a job would, and reports what that took.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use anyhow::Result;
use nextup_model::{
    Bundle, BundleTables, EncoderStats, GpuQuota, NodePlacement, Overflow, Replayed, TextEncoder,
    TextSpec,
};
use serde::Serialize;

use super::JobModel;
use super::needs::limits_for_job;
use crate::budget::{Budget, process};
use crate::error::api_bail;
use crate::generation::BundleNames;

const WORDS: [&str; 8] = ["red", "wool", "scarf", "steel", "kettle", "garden", "chair", "violin"];
const CPU_TEXTS: usize = 64;
/// Enough for several full batches.
const GPU_TEXTS: usize = 4096;

#[derive(Serialize)]
pub struct ModelTrial {
    pub dim: usize,
    pub smallest_budget_bytes: u64,
    /// Set if the budget has room for the stored rows only, and not for the item graph.
    pub budget_for_item_graph_bytes: Option<u64>,
    /// The rows of a table.
    pub rows: Option<u64>,
    pub encoder: Option<EncoderStats>,
    /// Those of the user tower and the reranker.
    pub graphs: BTreeMap<&'static str, EncoderStats>,
    pub cases: Replayed,
    pub tokens_per_second: Option<f64>,
}

pub fn try_model(bundle: &Bundle, gpu: Option<GpuQuota>, budget: &Budget) -> Result<ModelTrial> {
    let folder = tempfile::tempdir()?;
    let stored = BundleTables::open(
        bundle,
        Arc::new(BundleNames::write(&folder.path().join("names"), bundle)?),
    )?;
    let loaded = JobModel::new(bundle, &stored, gpu, budget)?;
    if loaded.index_dim() > nextup_index::MAX_DIM {
        api_bail!(Model, "{}", nextup_index::Error::UnsupportedWidth(loaded.index_dim()));
    }
    let (with_items, mut tokens_per_second) = (loaded.load_item_graph()?, None);
    if let Some(spec) = bundle.item_encoder().text_settings() {
        // A GPU's texts must fit where a job's chunks do.
        let fitting = budget.split().job.chunk_bytes as usize / (loaded.dim() * 4 + 1024);
        let count = if loaded.is_on_gpu() { GPU_TEXTS.min(fitting) } else { CPU_TEXTS };
        let texts = loaded.preparer().prepare(sample_texts(spec, count));
        let started = Instant::now();
        if let Some(reason) = loaded.encode(texts, |_| ())?.into_iter().find_map(Result::err) {
            api_bail!(Model, "{reason}");
        }
        let tokens: u64 = loaded.stats().iter().map(|(_, stats)| stats.tokens).sum();
        tokens_per_second = Some((tokens as f64 / started.elapsed().as_secs_f64()).round());
    }
    let cases = loaded.replay_cases()?;
    let mut graphs = BTreeMap::from_iter(loaded.stats());
    Ok(ModelTrial {
        dim: loaded.dim(),
        smallest_budget_bytes: budget.smallest(loaded.needs),
        budget_for_item_graph_bytes: with_items.map(|needs| budget.smallest(needs)),
        rows: stored.item_shape().map(|(rows, _)| rows),
        encoder: graphs.remove("item"),
        graphs,
        cases,
        tokens_per_second,
    })
}

/// Texts as long as titles are, and one as long as the model allows.
fn sample_texts(spec: &TextSpec, count: usize) -> Vec<String> {
    let lengths = (0..count).map(|text| 4 + text / 4 % 32).chain([spec.max_tokens]);
    let text = |(first, length)| {
        Vec::from_iter(WORDS.into_iter().cycle().skip(first % WORDS.len()).take(length)).join(" ")
    };
    lengths.enumerate().map(text).collect()
}

/// Which provider runs each of a text encoder's operators. No other model may be loaded meanwhile.
pub fn placement(bundle: &Bundle, gpu: Option<GpuQuota>, budget: &Budget) -> Result<NodePlacement> {
    process::trim_heap();
    Ok(TextEncoder::trace(bundle, text_spec(bundle)?, &limits_for_job(gpu, budget))?)
}

/// Runs a text encoder out of memory. No other model may be loaded meanwhile.
pub fn overflow(bundle: &Bundle, gpu: Option<GpuQuota>, budget: &Budget) -> Result<Overflow> {
    process::trim_heap();
    Ok(TextEncoder::overflow(bundle, text_spec(bundle)?, &limits_for_job(gpu, budget))?)
}

fn text_spec(bundle: &Bundle) -> Result<&TextSpec> {
    let Some(spec) = bundle.item_encoder().text_settings() else {
        api_bail!(Model, "--stress takes a text encoder")
    };
    Ok(spec)
}
