//! Keeps the catalogue in step with a feed, for `serve --items URL`.

#[cfg(test)]
mod tests;
mod turn;
mod version;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
pub use turn::feed_problem;

use self::turn::Turn;
use self::version::Version;
use super::{Files, Import, ImportedItems, OnImportProgress};
use crate::catalog::Catalog;
use crate::store::{DataDir, Database, blocking};

/// A feed that could not be downloaded is tried again after this at the latest.
const RETRY_AFTER: Duration = Duration::from_secs(60);

pub struct Feed {
    pub import: Import,
    /// With other flags, the same content is imported again.
    pub flags: String,
    /// `None` if it is only to be imported once.
    pub every: Option<Duration>,
    pub lease: Duration,
}

pub enum Refresh {
    /// It is not due, or another server is at it.
    NotNow,
    Unchanged,
    Imported(Box<ImportedItems>),
    /// The status shows this until a refresh succeeds.
    Failed(String),
}

impl Feed {
    /// `at_once` does not wait for the interval to pass.
    pub async fn refresh(
        &self,
        database: &Database,
        dir: &DataDir,
        at_once: bool,
    ) -> Result<Refresh> {
        let Some(turn) = Turn::take(database, dir.id()?, self.lease, at_once).await? else {
            return Ok(Refresh::NotNow);
        };
        let mut files = self.import.files.clone();
        let outcome = tokio::select! {
            outcome = self.import_changes(&mut files, &turn, database, dir) => outcome,
            never = turn.keep() => never,
        };
        let every = self.every.unwrap_or(RETRY_AFTER);
        match outcome {
            Ok(refresh) => turn.end(None, every).await.map(|()| refresh),
            Err(error) => {
                let pause = if files.has_urls() { every.min(RETRY_AFTER) } else { every };
                let problem =
                    format!("--items is not up to date: {:#}", files.without_secrets(error));
                turn.end(Some(&problem), pause).await.map(|()| Refresh::Failed(problem))
            }
        }
    }

    async fn import_changes(
        &self,
        files: &mut Files,
        turn: &Turn<'_>,
        database: &Database,
        dir: &DataDir,
    ) -> Result<Refresh> {
        let quiet: OnImportProgress = Arc::new(|_, _, _| ());
        let source = Version::source_of(files, &format!("{} {}", self.flags, self.import.replace))?;
        let last =
            turn.imported().await?.and_then(|json| serde_json::from_str::<Version>(&json).ok());
        let last = last.filter(|last| last.source == source).unwrap_or_default();
        files.download_changed(&last.validators, dir.path(), &quiet).await?;
        if files.are_all_urls() {
            return Ok(Refresh::Unchanged);
        }
        // The others are needed too, to know what the catalogue is to keep.
        files.download(dir.path(), &quiet).await?;
        let downloaded = files.clone();
        let version = blocking(move || Version::of(&downloaded, source)).await?;
        let json = Some(serde_json::to_string(&version)?);
        if version.digest.is_some() && version.digest == last.digest {
            return turn.set_imported(json).await.map(|()| Refresh::Unchanged);
        }
        let import = Import { files: files.clone(), ..self.import.clone() };
        let checked = import.check(database, dir, &quiet).await?;
        let (deleted, items) =
            (checked.imported.deleted, Catalog::new(database).state().await?.items);
        let advice = "If that is meant, run `nextup import items --replace` with it once";
        if deleted * 2 > items.unsigned_abs() {
            bail!("nothing was imported: it would delete {deleted} of the {items} items. {advice}");
        } else if deleted > 0 && version.ends_early(&last) {
            bail!(
                "nothing was imported: it seems cut short, since it ends within a line and would \
                 delete {deleted} items. {advice}"
            );
        }
        // From here on the catalogue is no longer the last version, whatever becomes of this server.
        turn.set_imported(None).await?;
        let imported = checked.store(database, dir, &quiet).await?;
        turn.set_imported(json).await.map(|()| Refresh::Imported(imported.into()))
    }
}
