//! `nextup plan`: what a re-index and serving will take, before either runs.

use anyhow::Result;
use bytesize::ByteSize;
use clap::Args;
use nextup_model::ModelSource;
use serde::Serialize;

use super::doctor::{Depth, examine};
use super::output::Output;
use super::settings::Settings;
use crate::behavior;
use crate::budget::BudgetSplit;
use crate::catalog::Catalog;
use crate::generation;
use crate::generation::registry::Registry;
use crate::inference::{ImageTrial, ModelTrial};
use crate::store::{Database, files};

/// Assumed when the catalogue is empty.
const USUAL_ITEM_BYTES: f64 = 500.0;
/// A row's keys and its share of the indexes and of half-empty pages.
const SQL_ROW_BYTES: u64 = 96;
/// An event's row and its entry in the index; and its copies in an import's files.
const EVENT_BYTES: u64 = 120;
const IMPORTED_EVENT_BYTES: u64 = 260;
/// Two are kept while a third is built.
const GENERATIONS_ON_DISK: u64 = 3;

#[derive(Args)]
pub struct PlanArguments {
    /// Plan for this many items [default: those in the catalogue]
    #[arg(long, value_name = "N")]
    item_count: Option<u32>,
    /// Plan for this many events [default: those stored]
    #[arg(long, value_name = "N")]
    event_count: Option<u32>,
}

#[derive(Serialize)]
struct Plan {
    items: u64,
    events: u64,
    dim: usize,
    model: ModelSource,
    pictures: Option<ImageTrial>,
    /// The most that the processes of this data dir hold together.
    peak_memory_bytes: u64,
    smallest_budget_bytes: u64,
    memory: BudgetSplit,
    gpu_budget_bytes: Option<u64>,
    working_set_bytes: u64,
    /// The part of the working set that every search reads.
    graph_bytes: u64,
    disk: Disk,
    warnings: Vec<String>,
}

#[derive(Serialize)]
struct Disk {
    total_bytes: u64,
    catalog_bytes: u64,
    import_bytes: u64,
    build_bytes: u64,
    encoder_output_bytes: u64,
    generations: u64,
    generation_bytes: u64,
    free_bytes: Option<u64>,
}

pub async fn run(settings: &Settings, output: Output, arguments: PlanArguments) -> Result<()> {
    let (dir, budget) = (settings.dir()?, settings.budget());
    let found = examine(settings.for_worker()?, settings.choice(), Depth::Trial).await?;
    let ModelTrial { dim, rows, smallest_budget_bytes, .. } = *found.passed()?;
    let (mut items, mut item_bytes, mut generations) = (0, None, GENERATIONS_ON_DISK);
    let mut events = 0;
    if dir.has_database() {
        let database = Database::open(&dir).await?;
        let (catalog, kept) =
            (Catalog::new(&database), Registry::new(&database, &dir).list().await?);
        generations = generations.max(kept.len() as u64 + 1);
        let state = catalog.state().await?;
        (items, events, item_bytes) =
            (state.items as u64, state.events as u64, catalog.mean_item_bytes().await?);
    }
    let items = arguments.item_count.map_or(items, u64::from);
    let item_bytes = item_bytes.unwrap_or(USUAL_ITEM_BYTES).ceil() as u64;

    let events = arguments.event_count.map_or(events, u64::from);
    let (table_bytes, log_bytes) = behavior::disk_bytes(items, events);
    let stored_item_bytes = items * (item_bytes + item_bytes / 8 + SQL_ROW_BYTES);
    let catalog_bytes = stored_item_bytes + events * EVENT_BYTES;
    let is_encoded = found.item.is_some() && rows.is_none();
    let cached_bytes = |dim: usize| items * (dim as u64 * 9 / 2 + SQL_ROW_BYTES);
    let (picture_cache_bytes, picture_bytes) = found.pictures.as_ref().map_or((0, 0), |of| {
        (cached_bytes(of.dim), nextup_index::file_bytes(items, of.dim).0 + of.model_bytes)
    });
    let encoder_output_bytes = u64::from(is_encoded) * cached_bytes(dim) + picture_cache_bytes;
    let generation_bytes = generation::disk_bytes(items, dim, item_bytes)
        + table_bytes
        + found.model_bytes
        + picture_bytes;
    let build_bytes = nextup_index::file_bytes(items, dim).1.max(log_bytes);
    // An import holds its rows twice, and the server once more until the next re-index.
    let import_bytes = (3 * stored_item_bytes).max(events * IMPORTED_EVENT_BYTES);
    let total_bytes = catalog_bytes
        + import_bytes
        + build_bytes
        + encoder_output_bytes
        + generations * generation_bytes;
    let free_bytes = files::free_bytes(dir.path());
    let picture_graph_bytes =
        found.pictures.as_ref().map_or(0, |of| nextup_index::graph_bytes(items, of.dim));
    let plan = Plan {
        items,
        events,
        dim,
        model: found.model,
        pictures: found.pictures,
        peak_memory_bytes: budget.host_bytes,
        smallest_budget_bytes,
        memory: budget.split(),
        gpu_budget_bytes: budget.gpu_bytes,
        working_set_bytes: generation::working_set_bytes(
            items,
            dim,
            table_bytes,
            found.mapped_model_bytes + picture_bytes,
        ),
        graph_bytes: nextup_index::graph_bytes(items, dim) + picture_graph_bytes,
        disk: Disk {
            total_bytes,
            catalog_bytes,
            import_bytes,
            build_bytes,
            generations,
            encoder_output_bytes,
            generation_bytes,
            free_bytes,
        },
        warnings: found.warnings,
    };
    output.print(&plan, || describe(&plan))
}

fn describe(plan: &Plan) -> String {
    let (BudgetSplit { budget_bytes, serving, job, import_bytes }, disk) =
        (plan.memory, &plan.disk);
    let lines = [
        ("memory budget", Some(budget_bytes)),
        ("  serving", Some(serving.total_bytes)),
        ("    process and SQL caches", Some(serving.process_bytes + serving.sql_bytes)),
        ("    recent changes", Some(serving.overlay_bytes)),
        ("    searches", Some(serving.search_bytes)),
        ("    requests in flight", Some(serving.request_bytes)),
        ("    model, when it is needed", Some(serving.model_bytes)),
        ("  one job", Some(job.total_bytes)),
        ("    process and SQL caches", Some(job.process_bytes + job.sql_bytes)),
        ("    first the model and chunks", Some(job.model_bytes + job.chunk_bytes)),
        ("      to decode a picture", plan.pictures.as_ref().map(|of| of.decoding_bytes)),
        ("    then a partition's graph", Some(job.graph_bytes)),
        ("  one import", Some(import_bytes)),
        ("smallest budget for this model", Some(plan.smallest_budget_bytes)),
        ("GPU budget", plan.gpu_budget_bytes),
        ("working set (page cache)", Some(plan.working_set_bytes)),
        ("  graph, which matters most", Some(plan.graph_bytes)),
        ("disk, at its peak about", Some(disk.total_bytes)),
        ("  catalogue and events", Some(disk.catalog_bytes)),
        ("  an import of all of them", Some(disk.import_bytes)),
        ("  a job's working files", Some(disk.build_bytes)),
        ("  encoder output", Some(disk.encoder_output_bytes)),
        (&format!("  each of {} generations", disk.generations), Some(disk.generation_bytes)),
        ("disk free", disk.free_bytes),
    ];
    let line = |(name, bytes): (&str, Option<u64>)| {
        Some(format!("{name:32}{:>10}\n", ByteSize(bytes?).to_string()))
    };
    let table: String = lines.into_iter().filter_map(line).collect();
    let warnings: String =
        plan.warnings.iter().map(|warning| format!("warning: {warning}\n")).collect();
    format!(
        "{} items, {} wide, by {}; {} events\n\n{table}{warnings}",
        plan.items, plan.dim, plan.model, plan.events
    )
}
