//! Imports events from files, in the same three steps as items.

mod fields;
mod reader;
mod spool;

use std::path::Path;

use anyhow::{Context, Result, bail};
pub use fields::EventFields;
use jiff::Timestamp;
use serde::Serialize;
use serde_json::{Map, Value};
pub(super) use spool::parse_line;
use tokio::runtime::Handle;

use self::fields::Mapping;
use self::reader::EventReader;
use self::spool::EventSorter;
use super::formats::ReadContext;
use super::{Files, OnImportProgress, apply};
use crate::catalog::{Catalog, Events};
use crate::error::quoted;
use crate::store::{DataDir, Database, blocking};

#[derive(Clone, Default)]
pub struct EventImport {
    pub files: Files,
    pub fields: EventFields,
    /// Events from before this are past their retention.
    pub kept_from: Option<Timestamp>,
}

#[derive(Default, Serialize)]
pub struct ImportedEvents {
    pub rows: u64,
    pub users: u64,
    pub added: u64,
    /// Rows that were stored already.
    pub duplicates: u64,
    /// Rows from before their user was erased, which are not stored.
    pub erased: u64,
    /// Rows that are past the retention, which are not stored.
    pub expired: u64,
    pub skipped_rows: u64,
    /// Events whose item the catalogue does not have, and how many such items they name.
    pub events_of_unknown_items: u64,
    pub unknown_items: u64,
    /// For each field of an event, the column that gave it.
    pub fields: Map<String, Value>,
    pub unused_columns: Vec<String>,
    pub warnings: Vec<String>,
    pub dry_run: bool,
}

impl EventImport {
    pub async fn run(
        self,
        database: &Database,
        dir: &DataDir,
        progress: OnImportProgress,
    ) -> Result<ImportedEvents> {
        let _lock = apply::take_turn(database, dir, &progress).await?;
        let (folder, dry_run) = (tempfile::tempdir_in(dir.imports())?, self.files.dry_run);
        let (path, reading, stored_in) =
            (folder.path().to_owned(), progress.clone(), database.clone());
        let mut imported = blocking(move || self.validate(&stored_in, &path, &reading)).await?;
        imported.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
        if !dry_run {
            let added =
                apply::commit(database, dir, folder, apply::EVENTS, &progress).await?.events;
            (imported.added, imported.erased) = (added.added, added.erased);
            imported.duplicates = imported.rows - imported.expired - added.added - added.erased;
        }
        Ok(imported)
    }

    fn validate(
        &self,
        database: &Database,
        folder: &Path,
        progress: &OnImportProgress,
    ) -> Result<ImportedEvents> {
        let mut imported =
            ImportedEvents { dry_run: self.files.dry_run, ..ImportedEvents::default() };
        let mut gathering = EventSorter::create(folder)?;
        for (number, file) in (0..).zip(&self.files.paths) {
            let is_header = |names: &[&str]| self.fields.are_among(names);
            let reading =
                ReadContext { files: &self.files, is_header: &is_header, folder, progress };
            let mut reader = EventReader {
                files: &self.files,
                kept_from: self.kept_from,
                file,
                number,
                folder,
                mapping: Mapping::new(&self.fields),
                gathering: &mut gathering,
                imported: &mut imported,
                order: Default::default(),
                waiting: None,
            };
            let read = reading.rows(file, &mut |row| reader.take(row));
            read.and_then(|()| reader.finish())
                .with_context(|| format!("nothing was imported: {}", file.display()))?;
        }
        if imported.rows == 0 {
            bail!("nothing was imported: every row is bad");
        }
        let (mut gathered, runtime, catalog) =
            (gathering.finish()?, Handle::current(), Catalog::new(database));
        let unknown =
            gathered.unknown_items(|names| runtime.block_on(catalog.known_among(names)))?;
        (imported.events_of_unknown_items, imported.unknown_items) =
            (unknown.events, unknown.items);
        if let Some(theirs) = unknown.example.as_deref().map(quoted) {
            match runtime.block_on(catalog.items_after(0, 1))?.first() {
                Some(ours) if unknown.events == imported.rows - imported.expired => bail!(
                    "nothing was imported: no event names an item of the catalogue. Theirs are like \
                     {theirs}, the catalogue's like {}; check --item-field",
                    quoted(&ours.id)
                ),
                _ => imported.warnings.push(format!(
                    "{} events name {} items that the catalogue does not have, such as {theirs}; \
                     they count once it does",
                    unknown.events, unknown.items
                )),
            }
        }
        let first_arrival = match self.files.dry_run {
            true => 0,
            false => {
                runtime.block_on(Events::new(database).reserve_arrivals(imported.rows as usize))?
            }
        };
        imported.users = gathered.spool(&folder.join(apply::SPOOL), first_arrival, progress)?;
        Ok(imported)
    }
}
