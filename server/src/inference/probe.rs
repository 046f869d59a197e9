//! Runs a model as a job would, and reports what that took.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use anyhow::Result;
use nextup_model::{
    Bundle, Device, EncoderStats, Limits, Operators, Overflow, Replayed, Stored, TextEncoder,
};
use serde::Serialize;

use super::Loaded;
use super::loaded::limits_for_job;
use crate::budget::{Budget, process};
use crate::generation::{BundleNames, index_dim};
use crate::refusal::refuse;

#[derive(Serialize)]
pub struct Probe {
    pub dim: usize,
    pub smallest_budget_bytes: u64,
    /// Set if the budget has room for the stored rows only, and not for the item graph.
    pub budget_for_item_graph_bytes: Option<u64>,
    /// The rows of a table.
    pub rows: Option<u64>,
    pub encoder: Option<EncoderStats>,
    /// Those of the user tower and the ranker.
    pub graphs: BTreeMap<&'static str, EncoderStats>,
    pub cases: Replayed,
    pub tokens_per_second: Option<f64>,
    pub gpu_bytes: Option<u64>,
}

pub fn probe(bundle: &Bundle, device: Device, budget: &Budget) -> Result<Probe> {
    let folder = tempfile::tempdir()?;
    let stored =
        Stored::open(bundle, Arc::new(BundleNames::write(&folder.path().join("names"), bundle)?))?;
    let mut loaded = Loaded::new(bundle, &stored, device, budget)?;
    if index_dim(bundle, loaded.dim) > nextup_index::MAX_DIM {
        refuse!(Model, "{}", nextup_index::Error::UnsupportedWidth(index_dim(bundle, loaded.dim)));
    }
    let (with_items, mut tokens_per_second) = (loaded.load_items()?, None);
    if let Some(spec) = bundle.text() {
        let long = "long ".repeat(spec.max_tokens);
        let mut texts = vec!["a thing to try the model on, as long as a title is"; 64];
        texts.push(&long);
        let started = Instant::now();
        if let Some(reason) = loaded.encode(&texts, |_| ())?.into_iter().find_map(Result::err) {
            refuse!(Model, "{reason}");
        }
        let tokens: u64 = loaded.stats().iter().map(|(_, stats)| stats.tokens).sum();
        tokens_per_second = Some((tokens as f64 / started.elapsed().as_secs_f64()).round());
    }
    let cases = loaded.replay_cases()?;
    let mut graphs = BTreeMap::from_iter(loaded.stats());
    Ok(Probe {
        dim: loaded.dim,
        smallest_budget_bytes: budget.smallest(loaded.needs),
        budget_for_item_graph_bytes: with_items.map(|needs| budget.smallest(needs)),
        rows: stored.item_shape().map(|(rows, _)| rows),
        encoder: graphs.remove("item"),
        graphs,
        cases,
        tokens_per_second,
        gpu_bytes: loaded.gpu_bytes()?,
    })
}

#[derive(Serialize)]
pub struct Stress {
    pub operators: Operators,
    pub overflow: Overflow,
}

/// `probe` is of the same model, in this process.
pub fn stress(bundle: &Bundle, device: Device, budget: &Budget, probe: &Probe) -> Result<Stress> {
    let Some(spec) = bundle.text() else { refuse!(Model, "--stress takes a text encoder") };
    // The probe's CUDA context is still on the card, and only its arena's part of the budget is free.
    let gpu_bytes =
        probe.encoder.filter(|_| device != Device::Cpu).map(|stats| stats.arena_cap_bytes);
    let limits = Limits { gpu_bytes, ..limits_for_job(device, budget) };
    process::trim_heap();
    let operators = TextEncoder::trace(bundle, spec, limits)?;
    process::trim_heap();
    Ok(Stress { operators, overflow: TextEncoder::load(bundle, spec, limits)?.overflow()? })
}
