//! Imports items from files.
//!
//! One long transaction would shut out every other writer. So an import first validates all of its
//! input into a spool file, then marks that ready, then applies it in short transactions. It is
//! either refused with nothing changed, or complete in the end, if need be after a crash.

mod apply;
mod cells;
mod delimited;
mod gather;
mod input;
mod merge;
mod once;
mod rows;

use std::path::PathBuf;

use anyhow::Result;
pub use apply::{finish_interrupted, is_under_way};
use encoding_rs::Encoding;
use serde::Serialize;

use self::gather::Gathered;
use crate::catalog::{TextFields, Written};
use crate::store::{DataDir, Database, Role, blocking};

#[derive(Clone, Default)]
pub struct Import {
    /// `-` is standard input.
    pub files: Vec<PathBuf>,
    pub id_field: Option<String>,
    pub alias_field: Option<String>,
    pub encoding: Option<&'static Encoding>,
    /// Names for a file with no header.
    pub columns: Option<Vec<String>>,
    pub no_quoting: bool,
    pub skip_bad_rows: bool,
    pub dry_run: bool,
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

impl Import {
    /// Fails for a file that is missing, before anything is made on disk.
    pub fn check_files(&self) -> Result<()> {
        self.files.iter().try_for_each(|file| input::check(file))
    }

    pub async fn run(
        self,
        database: &Database,
        dir: &DataDir,
        progress: OnProgress,
    ) -> Result<Imported> {
        let _lock = match dir.try_lock(Role::Importer)? {
            Some(lock) => lock,
            None => {
                tracing::info!("waiting for another import to finish");
                dir.lock(Role::Importer).await?
            }
        };
        apply::apply_ready(database, dir, &progress).await?;
        let (folder, reading) = (tempfile::tempdir_in(dir.imports())?, progress.clone());
        let path = folder.path().to_owned();
        let mut imported =
            blocking(move || Gathered::read(&self, &path, &reading)?.spool(&reading)).await?;
        imported.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
        if !imported.dry_run {
            apply::mark_ready(database, dir, &folder.path().join(merge::SPOOL)).await?;
            folder.close()?;
            imported.written = apply::apply_ready(database, dir, &progress).await?;
        }
        Ok(imported)
    }
}
