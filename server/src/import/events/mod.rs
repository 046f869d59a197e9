//! Imports events: maps the columns to fields, reads the rows, and sorts them by user.

mod cells;
mod fields;
mod mapping;
mod options;
mod ratings;
mod reader;
mod sort;
#[cfg(test)]
mod tests;
mod value;

use std::path::Path;

use anyhow::{Context, Result, bail};
pub use fields::{EventFields, OptionalField};
pub use options::{EventImport, ImportedEvents};
pub use ratings::RatingScale;
use tokio::runtime::Handle;

use self::reader::EventReader;
use self::sort::{EventSorter, SortedEvents};
use super::OnImportProgress;
use super::formats::ReadContext;
use super::spool::{self, SPOOL, SpoolKind};
use crate::catalog::{Catalog, Events};
use crate::error::quoted;
use crate::store::{DataDir, Database, blocking, sql};

impl EventImport {
    pub async fn run(
        mut self,
        database: &Database,
        dir: &DataDir,
        progress: OnImportProgress,
    ) -> Result<ImportedEvents> {
        self.files.download(dir.path(), &progress).await?;
        let _lock = spool::lock_imports(database, dir, &progress).await?;
        let (folder, dry_run) = (tempfile::tempdir_in(dir.imports())?, self.files.dry_run);
        let (path, reading, stored_in) =
            (folder.path().to_owned(), progress.clone(), database.clone());
        let mut imported = blocking(move || self.write_spool(&stored_in, &path, &reading)).await?;
        imported.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
        if !dry_run {
            let stored =
                spool::commit(database, dir, folder, SpoolKind::Events, &progress).await?.events;
            (imported.added, imported.corrected, imported.erased) =
                (stored.added, stored.corrected, stored.erased);
            // Another machine may have applied a part, which `stored` does not count.
            let accounted = imported.expired + stored.added + stored.corrected + stored.erased;
            imported.duplicates = imported.rows.saturating_sub(accounted);
        }
        Ok(imported)
    }

    fn write_spool(
        &self,
        database: &Database,
        folder: &Path,
        progress: &OnImportProgress,
    ) -> Result<ImportedEvents> {
        let mut imported =
            ImportedEvents { dry_run: self.files.dry_run, ..ImportedEvents::default() };
        let mut sorter = EventSorter::create(folder)?;
        let context = ReadContext {
            files: &self.files,
            is_header: &|names| self.fields.are_among(names),
            keeps_local_times: true,
            folder,
            progress,
        };
        let runtime = Handle::current();
        let stored: Option<String> =
            runtime.block_on(sql("SELECT rating_scale FROM state").value(database))?;
        let mut last_scale = stored.and_then(|scale| scale.parse().ok());
        for file in &self.files.paths {
            let mut reader = EventReader::new(self, file, folder, &mut sorter, &mut imported);
            let read = context.rows(file, &mut |row| reader.take(row));
            read.and_then(|()| reader.finish(&mut last_scale))
                .with_context(|| format!("nothing was imported: {}", file.display()))?;
        }
        if imported.rows == 0 {
            bail!("nothing was imported: every row is bad");
        }
        if self.fields.rating_scale.is_some() && !imported.fields.contains_key("rating") {
            bail!(
                "nothing was imported: --rating-scale is set, but no column gives ratings; name one \
                 with --rating-field"
            );
        }
        let mut sorted = sorter.finish()?;
        imported.ratings = sorted.count_ratings();
        check_items(&mut sorted, &Catalog::new(database), &mut imported)?;
        let (events, count) = (Events::new(database), imported.rows as usize);
        let first_arrival = match self.files.dry_run {
            true => 0,
            false => runtime.block_on(events.reserve_arrivals(count))?,
        };
        if let Some(scale) = last_scale.filter(|_| !self.files.dry_run) {
            let update = sql("UPDATE state SET rating_scale = $1").bind(scale.to_string());
            runtime.block_on(update.execute(database))?;
        }
        imported.users = sorted.spool(&folder.join(SPOOL), first_arrival, progress)?;
        Ok(imported)
    }
}

/// Warns of items that the catalogue lacks, and fails if it lacks them all.
fn check_items(
    sorted: &mut SortedEvents,
    catalog: &Catalog,
    imported: &mut ImportedEvents,
) -> Result<()> {
    let runtime = Handle::current();
    let unknown = sorted.unknown_items(|names| runtime.block_on(catalog.known_among(names)))?;
    (imported.events_of_unknown_items, imported.unknown_items) = (unknown.events, unknown.items);
    let Some(theirs) = unknown.example.as_deref().map(quoted) else { return Ok(()) };
    match runtime.block_on(catalog.items_after(0, 1))?.first() {
        Some(ours) if unknown.events == imported.rows - imported.expired => bail!(
            "nothing was imported: no event names an item of the catalogue. Theirs are like \
             {theirs}, the catalogue's like {}; check --item-field",
            quoted(&ours.id)
        ),
        None if runtime.block_on(catalog.state())?.revision == 0 => imported.warnings.push(format!(
            "there is no catalogue, so the {} ids that these events name, such as {theirs}, are the \
             items until you import one",
            unknown.items
        )),
        _ => imported.warnings.push(format!(
            "{} events name {} items that the catalogue does not have, such as {theirs}; they count \
             once it does",
            unknown.events, unknown.items
        )),
    }
    Ok(())
}
