//! For `serve --items` and `--events`: a restart with the same files must not undo the writes made
//! since.

use std::io::{self, BufReader};
use std::path::PathBuf;

use anyhow::Result;
use fs_err::File;
use xxhash_rust::xxh3::Xxh3Default;

use crate::store::{Database, blocking, sql};

#[derive(Clone, Copy)]
pub enum StartupImport {
    Items,
    Events,
}

impl StartupImport {
    /// Awaits `import`, unless the files and its `flags` are what they were when it last ran.
    pub async fn if_changed<T>(
        self,
        database: &Database,
        files: Vec<PathBuf>,
        flags: String,
        import: impl Future<Output = Result<T>>,
    ) -> Result<Option<T>> {
        let column = match self {
            Self::Items => "served_files",
            Self::Events => "served_events",
        };
        let digest = blocking(move || digest(&files, &flags)).await?;
        let last: Option<String> =
            sql(format!("SELECT {column} FROM state")).value(database).await?;
        if digest.is_some() && digest == last {
            return Ok(None);
        }
        let imported = import.await?;
        sql(format!("UPDATE state SET {column} = $1")).bind(digest).execute(database).await?;
        Ok(Some(imported))
    }
}

/// `None` for a pipe, which can be read only once.
fn digest(files: &[PathBuf], flags: &str) -> Result<Option<String>> {
    let mut hasher = Xxh3Default::new();
    hasher.update(flags.as_bytes());
    for path in files {
        if !path.is_file() {
            return Ok(None);
        }
        let length = io::copy(&mut BufReader::new(File::open(path)?), &mut hasher)?;
        hasher.update(&length.to_le_bytes());
    }
    Ok(Some(format!("{:032x}", hasher.digest128())))
}
