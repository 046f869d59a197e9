//! Imports items and events from files.
//!
//! One long transaction would shut out every other writer. So an import first validates all of its
//! input into a spool file, then marks that ready, then applies it in short transactions. It is
//! either refused with nothing changed, or complete in the end, if need be after a crash.

mod apply;
mod batch;
mod columns;
mod events;
pub mod formats;
mod gather;
mod merge;
mod once;
mod parts;
pub mod spelling;
mod tombstones;

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
pub use apply::{finish_interrupted, is_under_way, take_turn};
use encoding_rs::Encoding;
pub use events::{EventFields, EventImport, ImportedEvents};
pub use once::StartupImport;
use serde::Serialize;
pub use tombstones::import_tombstones;

use self::gather::CollectedItems;
use self::spelling::Convention;
use crate::catalog::{Attributes, Catalog, TextFields, Written};
use crate::store::{DataDir, Database, blocking};

/// What to read, and how.
#[derive(Clone, Default)]
pub struct Files {
    /// `-` is standard input.
    pub paths: Vec<PathBuf>,
    pub encoding: Option<&'static Encoding>,
    /// Names for a file with no header.
    pub columns: Option<Vec<String>>,
    pub no_quoting: bool,
    pub sheet: Option<String>,
    pub decimal: Option<Convention>,
    pub date_order: Option<Convention>,
    /// What a reader of Parquet or xlsx may hold.
    pub memory_bytes: u64,
    pub skip_bad_rows: bool,
    pub dry_run: bool,
}

#[derive(Clone, Default)]
pub struct Import {
    pub files: Files,
    pub id_field: Option<String>,
    pub alias_field: Option<String>,
    pub text_fields: TextFields,
    /// Whether the items that the files lack are deleted.
    pub replace: bool,
}

#[derive(Default, Serialize)]
pub struct Imported {
    pub rows: u64,
    pub items: u64,
    #[serde(flatten)]
    pub written: Written,
    /// In a dry run, those that would be.
    pub deleted: u64,
    pub skipped_rows: u64,
    pub id_field: Option<String>,
    pub alias_field: Option<String>,
    pub text_fields: Vec<String>,
    pub warnings: Vec<String>,
    pub dry_run: bool,
    /// The first items of a dry run.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub preview: Vec<Attributes>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Phase {
    /// Counted in bytes of the file, as is `Storing`.
    Reading,
    /// Counted in rows.
    Merging,
    /// To a shared database, in bytes.
    Sending,
    Storing,
}

/// Hears how far a phase has come, and its total if that is known.
pub type OnImportProgress = std::sync::Arc<dyn Fn(Phase, u64, Option<u64>) + Send + Sync>;

impl Files {
    /// Fails for a file that is missing, before anything is made on disk.
    pub fn check(&self) -> Result<()> {
        self.paths.iter().try_for_each(|file| formats::check(file))
    }

    /// Reports a bad row, or fails for it.
    fn skip(&self, file: &Path, line: u64, error: &anyhow::Error) -> Result<()> {
        if !self.skip_bad_rows {
            bail!("line {line}: {error:#}. Fix the row, or import with --skip-bad-rows");
        }
        tracing::warn!("skipped {}: line {line}: {error:#}", file.display());
        Ok(())
    }
}

impl Import {
    pub async fn run(
        self,
        database: &Database,
        dir: &DataDir,
        progress: OnImportProgress,
    ) -> Result<Imported> {
        let _lock = apply::take_turn(database, dir, &progress).await?;
        let (folder, reading) = (tempfile::tempdir_in(dir.imports())?, progress.clone());
        let (path, catalog) = (folder.path().to_owned(), Catalog::new(database));
        let mut imported = blocking(move || {
            let mut gathered = CollectedItems::read(&self, &path, &reading)?;
            let is_whole = gathered.imported.skipped_rows == 0;
            if self.replace && !is_whole {
                let reason =
                    "--replace deletes nothing, since a row that was skipped may be any item's";
                gathered.imported.warnings.push(reason.into());
            }
            gathered.spool((self.replace && is_whole).then_some(&catalog), &reading)
        })
        .await?;
        imported.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
        if !imported.dry_run {
            imported.written =
                apply::commit(database, dir, folder, apply::ITEMS, &progress).await?.items;
            imported.deleted = imported.written.deleted;
        }
        Ok(imported)
    }
}
