//! `nextup export`.

use std::io::{BufWriter, Write};

use anyhow::Result;
use clap::Subcommand;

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
}

pub async fn run(settings: &Settings, command: ExportCommand) -> Result<()> {
    let (database, mut stdout) =
        (open_complete(&settings.dir()?).await?, BufWriter::new(std::io::stdout()));
    match command {
        ExportCommand::Items => items(&Catalog::new(&database), &mut stdout).await?,
        ExportCommand::Departures => tombstones(&Events::new(&database), &mut stdout).await?,
        ExportCommand::Placements => placements(&database, &mut stdout).await?,
        ExportCommand::Events => events(&Events::new(&database), &mut stdout).await?,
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

async fn events(events: &Events, out: &mut impl Write) -> Result<()> {
    let mut page = events.after(None).await?;
    while !page.is_empty() {
        for stored in &page {
            writeln!(out, "{}", serde_json::to_string(&stored.event)?)?;
        }
        page = events.after(page.last()).await?;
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

async fn tombstones(events: &Events, out: &mut impl Write) -> Result<()> {
    let mut page = events.tombstones_after(None).await?;
    while !page.is_empty() {
        for tombstone in &page {
            writeln!(out, "{}", serde_json::to_string(tombstone)?)?;
        }
        page = events.tombstones_after(page.last()).await?;
    }
    Ok(())
}
