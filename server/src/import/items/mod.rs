//! Imports items: reads the rows, gives each column a type, and merges the rows that share an id.

mod cells;
mod children;
mod column;
mod columns;
mod fields;
mod former_names;
mod id_field;
mod lists;
mod merge;
mod messages;
mod options;
mod reader;
mod rows;
mod separators;
#[cfg(test)]
mod tests;
mod texts;
mod totals;
mod views;
mod writer;

use anyhow::Result;
pub use lists::split as split_list;
pub use options::{Import, ImportedItems};
use tempfile::TempDir;

use super::history::ImportKind;
use super::spool::{self, SpoolKind};
use super::{Files, OnImportProgress};
use crate::store::{DataDir, Database, Lock, blocking, sql};

/// An import whose spool is written. If it is dropped, nothing has changed.
pub struct CheckedImport {
    pub imported: ImportedItems,
    files: Files,
    folder: TempDir,
    _lock: Lock,
}

impl Import {
    pub async fn run(
        mut self,
        database: &Database,
        dir: &DataDir,
        progress: OnImportProgress,
    ) -> Result<ImportedItems> {
        let has_urls = self.files.has_urls();
        self.files.download(dir.path(), &progress).await?;
        let checked = self.check(database, dir, &progress).await?;
        let imported = checked.store(database, dir, &progress).await?;
        if has_urls && !imported.dry_run {
            // This is how a user accepts a feed that a server has refused beside its last version.
            sql("UPDATE feed SET imported = NULL").execute(database).await?;
        }
        Ok(imported)
    }

    pub(super) async fn check(
        self,
        database: &Database,
        dir: &DataDir,
        progress: &OnImportProgress,
    ) -> Result<CheckedImport> {
        let _lock = spool::lock_imports(database, dir, progress).await?;
        let folder = tempfile::tempdir_in(dir.imports())?;
        let (files, recorded_in) = (self.files.clone(), database);
        let (path, database, progress) =
            (folder.path().to_owned(), database.clone(), progress.clone());
        let imported = blocking(move || {
            let written =
                reader::read(&self, &database, &path, &progress).and_then(|(rows, imported)| {
                    writer::write(&rows, &self, &database, imported, &progress)
                });
            let mut imported = written.map_err(|error| self.files.without_secrets(error))?;
            for warning in &mut imported.warnings {
                *warning = self.files.hide_secrets(warning);
            }
            Ok(imported)
        })
        .await;
        if let Err(error) = &imported {
            files.record(recorded_in, ImportKind::Items, Err(error)).await;
        }
        let imported = imported?;
        imported.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
        Ok(CheckedImport { imported, files, folder, _lock })
    }
}

impl CheckedImport {
    pub async fn store(
        self,
        database: &Database,
        dir: &DataDir,
        progress: &OnImportProgress,
    ) -> Result<ImportedItems> {
        let Self { mut imported, files, folder, _lock } = self;
        if !imported.dry_run {
            let mut written =
                spool::commit(database, dir, folder, SpoolKind::Items, progress).await?.items;
            // An item that has got a new id is added under that and deleted under the old one.
            let renamed = imported.renamed.min(written.added).min(written.deleted);
            (written.added, written.replaced) =
                (written.added - renamed, written.replaced + renamed);
            (imported.written, imported.deleted) = (written, written.deleted - renamed);
        }
        files.record(database, ImportKind::Items, Ok(imported.outcome())).await;
        Ok(imported)
    }
}
