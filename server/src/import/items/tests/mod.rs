//! From the bytes of a file to the items in its spool.

mod exports;
mod rows;
mod stored;
mod tables;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use serde_json::Value;
use tempfile::TempDir;
use tokio::runtime::Runtime;

use super::Import;
use crate::import::{ImportedItems, OnImportProgress, spool};
use crate::store::{DataDir, Database};

struct Shop {
    database: Database,
    dir: DataDir,
    folder: TempDir,
    runtime: Runtime,
}

impl Shop {
    fn new() -> Self {
        let (folder, runtime) = (tempfile::tempdir().unwrap(), Runtime::new().unwrap());
        let dir = DataDir::new(&folder.path().join("data")).unwrap();
        Self { database: runtime.block_on(Database::open(&dir)).unwrap(), dir, folder, runtime }
    }

    fn with_file(&self, content: impl AsRef<[u8]>, mut import: Import) -> Import {
        let path = self.folder.path().join("file");
        std::fs::write(&path, content).unwrap();
        (import.files.paths, import.files.memory_bytes) = (vec![path], 1 << 20);
        import
    }

    /// Stores nothing.
    fn read(
        &self,
        content: impl AsRef<[u8]>,
        import: Import,
    ) -> Result<(Vec<Value>, ImportedItems)> {
        let import = self.with_file(content, import);
        let checked = self.runtime.block_on(import.check(&self.database, &self.dir, &quiet()))?;
        let lines = std::fs::read_to_string(checked.folder.path().join(spool::SPOOL))?;
        Ok((lines.lines().map(serde_json::from_str).collect::<Result<_, _>>()?, checked.imported))
    }
}

fn quiet() -> OnImportProgress {
    Arc::new(|_, _, _| ())
}

/// The items, and the warnings.
fn read(content: impl AsRef<[u8]>, import: Import) -> Result<(Vec<Value>, String)> {
    summarized(content, import).map(|(items, summary)| (items, summary.warnings.join("\n")))
}

fn summarized(content: impl AsRef<[u8]>, import: Import) -> Result<(Vec<Value>, ImportedItems)> {
    thread_local!(static EMPTY: Shop = Shop::new());
    EMPTY.with(|shop| shop.read(content, import))
}

#[track_caller]
fn imported(content: impl AsRef<[u8]>) -> Vec<Value> {
    read(content, Import::default()).unwrap().0
}

#[track_caller]
fn refusal(content: impl AsRef<[u8]>, import: Import) -> String {
    format!("{:#}", read(content, import).unwrap_err())
}

fn column(items: &[Value], name: &str) -> Value {
    items.iter().map(|item| item[name].clone()).collect()
}

fn fixture(name: &str) -> Vec<u8> {
    let folder: PathBuf = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures");
    std::fs::read(folder.join(name)).unwrap()
}
