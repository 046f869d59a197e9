//! Imports events. Each file is read into a table, whose names and values give its layout. Its rows
//! then become events, which are sorted by user into a spool.

mod cells;
mod earlier;
mod fields;
mod former;
mod layout;
mod nested;
mod options;
mod orders;
mod parsed;
mod parser;
mod ratings;
mod reader;
mod report;
mod sort;
mod statuses;
mod table;
#[cfg(test)]
mod tests;
mod times;
mod value;

use std::path::Path;

use anyhow::{Context, Result, bail};
pub use fields::{EventFields, OptionalField};
pub use options::{EventImport, ImportedEvents};
pub use ratings::RatingScale;
use tokio::runtime::Handle;

use self::earlier::Reading;
use self::reader::EventReader;
use self::sort::{EventSorter, SortedEvents};
use super::OnImportProgress;
use super::formats::ReadContext;
use super::history::ImportKind;
use super::spool::{self, SPOOL, SpoolKind};
use crate::catalog::{Catalog, Events};
use crate::error::quoted;
use crate::store::{DataDir, Database, blocking, sql};

const PREVIEWED_EVENTS: usize = 5;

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
        let files = self.files.clone();
        let checked = blocking(move || self.write_spool(&stored_in, &path, &reading)).await;
        if let Err(error) = &checked {
            files.record(database, ImportKind::Events, Err(error)).await;
        }
        let (mut imported, readings) = checked?;
        imported.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
        if !dry_run {
            let stored =
                spool::commit(database, dir, folder, SpoolKind::Events, &progress).await?.events;
            (imported.added, imported.corrected, imported.erased, imported.removed) =
                (stored.added, stored.corrected, stored.erased, stored.removed);
            // Another machine may have applied a part, which `stored` does not count.
            let accounted = imported.expired + stored.added + stored.corrected + stored.erased;
            imported.duplicates = imported.rows.saturating_sub(accounted);
            for (digest, reading) in readings {
                reading.remember(database, &digest).await?;
            }
        }
        files.record(database, ImportKind::Events, Ok(imported.outcome())).await;
        Ok(imported)
    }

    fn write_spool(
        &self,
        database: &Database,
        folder: &Path,
        progress: &OnImportProgress,
    ) -> Result<(ImportedEvents, Vec<(String, Reading)>)> {
        let context = ReadContext {
            files: &self.files,
            is_header: &|names| layout::is_header(&self.fields, names),
            keeps_local_times: true,
            folder,
            progress,
            pages: Default::default(),
        };
        let (runtime, catalog) = (Handle::current(), Catalog::new(database));
        let state = sql(
            "SELECT rating_scale, items > 0, events > 0 OR EXISTS (SELECT 1 FROM departures) FROM state",
        );
        let (scale, has_items, has_past): (Option<String>, bool, bool) =
            runtime.block_on(state.one(database))?;
        let mut reader = EventReader {
            import: self,
            context: &context,
            catalog: has_items.then_some(&catalog),
            database,
            has_past,
            readings: Vec::new(),
            last_scale: scale.and_then(|scale| scale.parse().ok()),
            sorter: EventSorter::create(folder)?,
            imported: ImportedEvents { dry_run: self.files.dry_run, ..ImportedEvents::default() },
        };
        for file in &self.files.paths {
            reader
                .read(file)
                .map_err(|error| self.files.without_secrets(error))
                .with_context(|| format!("nothing was imported: {}", file.display()))?;
        }
        context.pages.check(false)?;
        let EventReader { sorter, mut imported, last_scale, readings, .. } = reader;
        if imported.rows + imported.cancelled + imported.returned + imported.without_user == 0 {
            match imported.without_item {
                0 => bail!("nothing was imported: every row is bad"),
                _ => bail!("nothing was imported: no row names an item; check --item-field"),
            }
        }
        if self.fields.rating_scale.is_some() && !imported.fields.contains_key("rating") {
            bail!(
                "nothing was imported: --rating-scale is set, but no column gives ratings; name one \
                 with --rating-field"
            );
        }
        let mut sorted = sorter.finish()?;
        imported.ratings = sorted.count_ratings();
        if self.files.dry_run {
            imported.preview = sorted.first_events(PREVIEWED_EVENTS)?;
        }
        check_items(&mut sorted, &catalog, &mut imported)?;
        let (events, count) = (Events::new(database), sorted.count());
        let first_arrival = match self.files.dry_run {
            true => 0,
            false => runtime.block_on(events.reserve_arrivals(count))?,
        };
        if let Some(scale) = last_scale.filter(|_| !self.files.dry_run) {
            let update = sql("UPDATE state SET rating_scale = $1").bind(scale.to_string());
            runtime.block_on(update.execute(database))?;
        }
        imported.users = sorted.spool(&folder.join(SPOOL), first_arrival, progress)?;
        Ok((imported, readings))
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
    let events = imported.rows - imported.expired;
    match runtime.block_on(catalog.items_after(0, 1))?.first() {
        Some(ours) if unknown.events == events => bail!(
            "nothing was imported: no event names an item of the catalogue. Theirs are like \
             {theirs}, the catalogue's like {}; check --item-field",
            quoted(&ours.id)
        ),
        Some(ours) if unknown.events * 2 > events => imported.warnings.push(format!(
            "only {} of {events} events name an item of the catalogue. The others' are like {theirs}, \
             the catalogue's like {}, and count once it has them; check --item-field",
            events - unknown.events,
            quoted(&ours.id)
        )),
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
