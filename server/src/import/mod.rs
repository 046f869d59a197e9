//! Imports items and events from files.
//!
//! One long transaction would shut out every other writer. So an import first validates all of its
//! input into a spool file, then marks that ready, then applies it in short transactions. It is
//! either refused with nothing changed, or complete in the end, if need be after a crash.

mod apply;
mod cells;
mod delimited;
mod events;
mod gather;
mod input;
mod merge;
mod once;
mod rows;

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
pub use apply::{finish_interrupted, is_under_way};
use encoding_rs::Encoding;
pub use events::{EventFields, EventImport, ImportedEvents};
pub use once::Served;
use serde::Serialize;

use self::gather::Gathered;
use crate::catalog::{TextFields, Written};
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
    pub skip_bad_rows: bool,
    pub dry_run: bool,
}

#[derive(Clone, Default)]
pub struct Import {
    pub files: Files,
    pub id_field: Option<String>,
    pub alias_field: Option<String>,
    pub text_fields: TextFields,
}

#[derive(Default, Serialize)]
pub struct Imported {
    pub rows: u64,
    pub items: u64,
    #[serde(flatten)]
    pub written: Written,
    pub skipped_rows: u64,
    pub id_field: Option<String>,
    pub text_fields: Vec<String>,
    pub warnings: Vec<String>,
    pub dry_run: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Phase {
    /// Counted in bytes of the file, as is `Storing`.
    Reading,
    /// Counted in rows.
    Merging,
    Storing,
}

/// Hears how far a phase has come, and its total if that is known.
pub type OnProgress = std::sync::Arc<dyn Fn(Phase, u64, Option<u64>) + Send + Sync>;

impl Files {
    /// Fails for a file that is missing, before anything is made on disk.
    pub fn check(&self) -> Result<()> {
        self.paths.iter().try_for_each(|file| input::check(file))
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
        progress: OnProgress,
    ) -> Result<Imported> {
        let _lock = apply::take_turn(database, dir, &progress).await?;
        let (folder, reading) = (tempfile::tempdir_in(dir.imports())?, progress.clone());
        let path = folder.path().to_owned();
        let mut imported =
            blocking(move || Gathered::read(&self, &path, &reading)?.spool(&reading)).await?;
        imported.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
        if !imported.dry_run {
            imported.written =
                apply::commit(database, dir, folder, apply::ITEMS, &progress).await?;
        }
        Ok(imported)
    }
}
