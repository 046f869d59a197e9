//! Imports items: reads the rows, gives each column a type, and merges the rows that share an id.

mod columns;
mod lists;
mod merge;
mod options;
mod reader;
#[cfg(test)]
mod tests;

use anyhow::Result;
pub use options::{Import, ImportedItems};

use self::reader::ItemRows;
use super::OnImportProgress;
use super::spool::{self, SpoolKind};
use crate::catalog::Catalog;
use crate::store::{DataDir, Database, blocking};

impl Import {
    pub async fn run(
        self,
        database: &Database,
        dir: &DataDir,
        progress: OnImportProgress,
    ) -> Result<ImportedItems> {
        let _lock = spool::lock_imports(database, dir, &progress).await?;
        let (folder, reading) = (tempfile::tempdir_in(dir.imports())?, progress.clone());
        let (path, catalog) = (folder.path().to_owned(), Catalog::new(database));
        let mut imported = blocking(move || {
            let mut rows = ItemRows::read(&self, &path, &reading)?;
            let is_whole = rows.imported.skipped_rows == 0;
            if self.replace && !is_whole {
                let reason =
                    "--replace deletes nothing, since a row that was skipped may be any item's";
                rows.imported.warnings.push(reason.into());
            }
            rows.spool((self.replace && is_whole).then_some(&catalog), &reading)
        })
        .await?;
        imported.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
        if !imported.dry_run {
            imported.written =
                spool::commit(database, dir, folder, SpoolKind::Items, &progress).await?.items;
            imported.deleted = imported.written.deleted;
        }
        Ok(imported)
    }
}
