//! Runs a model as a job would, and reports what that took.

use std::time::Instant;

use anyhow::Result;
use nextup_model::{Bundle, Device, EncoderStats, ItemTower, Role, Table};
use serde::Serialize;

use super::{load_for_job, needs};
use crate::budget::Budget;
use crate::refusal::refuse;

#[derive(Serialize)]
pub struct Probe {
    pub dim: usize,
    pub smallest_budget_bytes: u64,
    /// The rows of a table.
    pub rows: Option<u64>,
    pub encoder: Option<EncoderStats>,
    pub tokens_per_second: Option<f64>,
    pub gpu_bytes: Option<u64>,
}

pub fn probe(bundle: &Bundle, device: Device, budget: &Budget) -> Result<Probe> {
    let known = needs(bundle, device)?;
    budget.require(known)?;
    let mut probe = Probe {
        dim: 0,
        smallest_budget_bytes: budget.smallest(known),
        rows: None,
        encoder: None,
        tokens_per_second: None,
        gpu_bytes: None,
    };
    match bundle.item() {
        ItemTower::Table(spec) => {
            let table = Table::open(bundle, spec)?;
            (probe.dim, probe.rows) = (table.dim(), Some(table.rows()));
        }
        ItemTower::Text(spec) => {
            let mut encoder = load_for_job(bundle, spec, device, budget)?;
            let mut texts =
                vec!["a thing to try the model on, as long as a title is".to_owned(); 64];
            texts.push("long ".repeat(spec.max_tokens));
            let started = Instant::now();
            encoder.encode(&texts, Role::Item, |_| true)?;
            let tokens = encoder.stats().tokens as f64;
            probe.tokens_per_second = Some((tokens / started.elapsed().as_secs_f64()).round());
            (probe.dim, probe.encoder) = (encoder.dim(), Some(encoder.stats()));
            probe.gpu_bytes = encoder.gpu_bytes()?;
            probe.smallest_budget_bytes =
                budget.smallest(known.measured(encoder.least_host_bytes()));
        }
    }
    if !(1..=nextup_index::MAX_DIM).contains(&probe.dim) {
        refuse!(Model, "{}", nextup_index::Error::UnsupportedWidth(probe.dim));
    }
    Ok(probe)
}
