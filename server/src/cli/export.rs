//! `nextup export`.

use std::io::{BufWriter, Write};

use anyhow::Result;
use clap::Subcommand;
use serde::Serialize;

use super::import::open_complete;
use super::settings::Settings;
use crate::catalog::{Catalog, Events, PAGE_ITEMS};
use crate::error::quoted;
use crate::placement::{Editor, Experiments};
use crate::store::Database;

#[derive(Subcommand)]
pub enum ExportCommand {
    /// Every item, in a form that import reads back
    Items,
    /// Every event, by user and oldest first, in a form that import reads back
    Events,
    /// The tombstones of erased and merged users, which keep an import from undoing either
    Departures,
    /// Every saved placement, in a form that import reads back
    Placements,
    /// Every vector that was sent for a table, in a form that import reads back
    Vectors,
}

pub async fn run(settings: &Settings, command: ExportCommand) -> Result<()> {
    let (database, mut stdout) =
        (open_complete(&settings.dir()?).await?, BufWriter::new(std::io::stdout()));
    let (catalog, events, out) = (Catalog::new(&database), Events::new(&database), &mut stdout);
    match command {
        ExportCommand::Items => items(&catalog, out).await?,
        ExportCommand::Placements => placements(&database, out).await?,
        ExportCommand::Events => {
            write_pages(async |last| events.after(last).await, |stored| &stored.event, out).await?
        }
        ExportCommand::Departures => {
            write_pages(async |last| events.tombstones_after(last).await, |row| row, out).await?
        }
        ExportCommand::Vectors => {
            write_pages(async |last| catalog.vectors_after(last).await, |row| row, out).await?
        }
    }
    Ok(stdout.flush()?)
}

async fn items(catalog: &Catalog, out: &mut impl Write) -> Result<()> {
    let mut position = 0;
    loop {
        let page = catalog.items_after(position, PAGE_ITEMS).await?;
        let Some(last) = page.last() else { return Ok(()) };
        position = last.position;
        page.iter().flat_map(|record| &record.json).try_for_each(|json| writeln!(out, "{json}"))?;
    }
}

/// `after` gives the page that follows a row, or else the first one.
async fn write_pages<T, Line: Serialize>(
    after: impl AsyncFn(Option<&T>) -> Result<Vec<T>>,
    line: fn(&T) -> &Line,
    out: &mut impl Write,
) -> Result<()> {
    let mut page = after(None).await?;
    while !page.is_empty() {
        for row in &page {
            writeln!(out, "{}", serde_json::to_string(line(row))?)?;
        }
        page = after(page.last()).await?;
    }
    Ok(())
}

async fn placements(database: &Database, out: &mut impl Write) -> Result<()> {
    for running in Experiments::new(database).running().await? {
        tracing::warn!(
            "the experiment {} runs, and an export has only its placement",
            quoted(&running.name)
        );
    }
    for placement in Editor::new(database).all().await? {
        writeln!(out, "{}", serde_json::to_string(&placement)?)?;
    }
    Ok(())
}
