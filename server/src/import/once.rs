//! For `serve --items`: a restart with the same files must not undo the writes made since.

use std::fs::File;
use std::io::{self, BufReader};
use std::path::PathBuf;

use anyhow::Result;
use xxhash_rust::xxh3::Xxh3Default;

use super::{Import, Imported, OnProgress};
use crate::store::files::AtPath;
use crate::store::{DataDir, Database, blocking};

impl Import {
    /// `None` if the files hold what they did when this last ran.
    pub async fn run_if_changed(
        self,
        database: &Database,
        dir: &DataDir,
        progress: OnProgress,
    ) -> Result<Option<Imported>> {
        let files = self.files.clone();
        let digest = blocking(move || digest(&files)).await?;
        let last: Option<String> = sqlx::query_scalar("SELECT served_files FROM state")
            .fetch_one(database.reader())
            .await?;
        if digest.is_some() && digest == last {
            return Ok(None);
        }
        let imported = self.run(database, dir, progress).await?;
        let mut transaction = database.write().await?;
        sqlx::query("UPDATE state SET served_files = $1")
            .bind(digest)
            .execute(&mut *transaction)
            .await?;
        transaction.commit().await?;
        Ok(Some(imported))
    }
}

/// `None` for a pipe, which can be read only once.
fn digest(files: &[PathBuf]) -> Result<Option<String>> {
    let mut hasher = Xxh3Default::new();
    for path in files {
        if !path.is_file() {
            return Ok(None);
        }
        let length =
            io::copy(&mut BufReader::new(File::open(path).at(path)?), &mut hasher).at(path)?;
        hasher.update(&length.to_le_bytes());
    }
    Ok(Some(format!("{:032x}", hasher.digest128())))
}
