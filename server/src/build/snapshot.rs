//! Copies the catalogue into the generation, a page at a time.
//!
//! The copy need not be of one moment. It holds every write up to the revision read at its start,
//! and whoever serves it applies all later writes again.

use anyhow::Result;

use super::checkpoint::Checkpoint;
use super::job::JobContext;
use super::state::Build;
use crate::catalog::{Item, PAGE_ITEMS, TextFields};
use crate::error::{api_bail, quoted};
use crate::generation::{self, ColumnsWriter, ItemsWriter};
use crate::store::files;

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
    loop {
        let page = runtime.block_on(catalog.items_after(position, PAGE_ITEMS))?;
        let Some(last) = page.last() else { break };
        position = last.position;
        for json in page.iter().filter_map(|record| record.json.as_deref()) {
            let item = Item::from_stored(json)?;
            lacks_text = lacks_text && fields.text_of(&item).is_empty();
            writer.push(&item, json)?;
            columns.push(&item)?;
            rows += 1;
        }
        progress.advance(f64::from(rows) / state.items.max(1) as f64);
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
