//! Copies the catalogue into the generation, a page at a time.
//!
//! The copy need not be of one moment. It holds every write up to the revision read at its start,
//! and whoever serves it applies all later writes again.

use anyhow::Result;
use nextup_model::ModelSource;
use serde_json::json;

use super::checkpoint::Checkpoint;
use super::job::JobContext;
use super::state::Build;
use crate::catalog::{EventWeights, Item, PAGE_ITEMS, StoredEvent, TextFields};
use crate::error::{api_bail, quoted};
use crate::generation::{self, ColumnsWriter, ItemsWriter};
use crate::store::{NameIndex, Scratch, files};

pub fn run(build: &Build, checkpoint: &mut Checkpoint) -> Result<()> {
    let JobContext { catalog, runtime, progress, .. } = &build.job;
    checkpoint.cached_at_snapshot = runtime.block_on(build.cache.latest())?;
    let state = runtime.block_on(catalog.state())?;
    let fields = &checkpoint.settings()?.text_fields;
    let mut lacks_text = build.bundle()?.item_encoder().text_settings().is_some();
    if lacks_text && state.items > 0 {
        runtime.block_on(check_fields(build, fields))?;
    }

    let folder = build.job.folder.join(generation::ITEMS);
    files::recreate_folder(&folder)?;
    let (mut writer, mut position, mut rows) = (ItemsWriter::create(&folder)?, 0, 0);
    let mut columns = ColumnsWriter::create(&folder)?;
    let mut push = |json: &str| -> Result<u32> {
        let item = Item::from_stored(json)?;
        lacks_text = lacks_text && fields.text_of(&item).is_empty();
        writer.push(&item, json)?;
        columns.push(&item)?;
        rows += 1;
        Ok(rows)
    };
    if state.revision > 0 {
        loop {
            let page = runtime.block_on(catalog.items_after(position, PAGE_ITEMS))?;
            let Some(last) = page.last() else { break };
            position = last.position;
            let mut jsons = page.iter().filter_map(|record| record.json.as_deref());
            let copied = jsons.try_fold(0, |_, json| push(json))?;
            progress.advance(f64::from(copied) / state.items.max(1) as f64);
        }
    } else if checkpoint.settings()?.model == ModelSource::None {
        ids_of_events(build, &checkpoint.settings()?.events.weights, state.events, &mut push)?;
    }
    if rows == 0 {
        api_bail!(Catalog, "the catalogue has no items; run `nextup import items FILE` first");
    }
    if lacks_text {
        let attributes = runtime.block_on(catalog.sample_of_attributes())?;
        api_bail!(
            Catalog,
            "no item has any text to encode; choose among {attributes:?} with --text-fields"
        );
    }
    writer.finish()?;
    columns.finish(&folder)?;
    progress.update(|report| report.items = rows);
    (checkpoint.revision, checkpoint.rows) = (state.revision, rows);
    checkpoint.checksums.seal(&build.job.folder, generation::ITEMS)
}

/// With no catalogue, each id that a user has liked is an item. `push` gets its JSON.
fn ids_of_events(
    build: &Build,
    weights: &EventWeights,
    count: i64,
    push: &mut dyn FnMut(&str) -> Result<u32>,
) -> Result<()> {
    let JobContext { events, runtime, progress, folder, .. } = &build.job;
    let (mut known, mut last, mut read) = (NameIndex::new(&Scratch::new(folder, 0)), None, 0);
    loop {
        let mut page = runtime.block_on(events.after(last.as_ref()))?;
        for StoredEvent { event, .. } in &page {
            if weights.of(event) > 0.0 && known.find(&event.item, |_| true).is_none() {
                known.add(&event.item, push(&json!({"id": event.item}).to_string())?)?;
            }
        }
        read += page.len();
        progress.advance((read as f64 / count.max(1) as f64).min(1.0));
        last = page.pop();
        if last.is_none() {
            return Ok(());
        }
    }
}

async fn check_fields(build: &Build, fields: &TextFields) -> Result<()> {
    for field in &fields.0 {
        if !build.job.catalog.has_had_attribute(field).await? {
            let (field, attributes) =
                (quoted(field), build.job.catalog.sample_of_attributes().await?);
            api_bail!(
                Catalog,
                "--text-fields names {field}, which no item has; they have {attributes:?}"
            );
        }
    }
    Ok(())
}
