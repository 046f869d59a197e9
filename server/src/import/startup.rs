//! For `serve --items` and `--events`: a restart with the same files must not undo the writes made
//! since.

use anyhow::Result;

use super::Files;
use super::digest::digest;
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
        files: Files,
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
