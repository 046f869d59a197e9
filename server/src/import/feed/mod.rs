//! Keeps the catalogue in step with a feed, for `serve --items URL`.

#[cfg(test)]
mod tests;
mod turn;
mod version;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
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
            Ok((refresh, problem)) => turn.end(problem.as_deref(), every).await.map(|()| refresh),
            Err(error) => {
                let pause = if files.has_urls() { every.min(RETRY_AFTER) } else { every };
                let problem =
                    format!("--items is not up to date: {:#}", files.without_secrets(error));
                turn.end(Some(&problem), pause).await.map(|()| Refresh::Failed(problem))
            }
        }
    }

    /// Also returns the problem of the version that is then in the catalogue.
    async fn import_changes(
        &self,
        files: &mut Files,
        turn: &Turn<'_>,
        database: &Database,
        dir: &DataDir,
    ) -> Result<(Refresh, Option<String>)> {
        let quiet: OnImportProgress = Arc::new(|_, _, _| ());
        let source = Version::source_of(files, &format!("{} {}", self.flags, self.import.replace))?;
        let last =
            turn.imported().await?.and_then(|json| serde_json::from_str::<Version>(&json).ok());
        let last = last.filter(|last| last.source == source).unwrap_or_default();
        files.download_changed(&last.validators, dir.path(), &quiet).await?;
        if files.are_all_urls() {
            return Ok((Refresh::Unchanged, last.problem));
        }
        // The others are needed too, to know what the catalogue is to keep.
        let mut version = download(files, &source, dir, &quiet).await?;
        if version.digest.is_some() && version.digest == last.digest {
            version.problem = last.problem;
            turn.set_imported(Some(serde_json::to_string(&version)?)).await?;
            return Ok((Refresh::Unchanged, version.problem));
        }
        if version.may_be_cut() {
            *files = self.import.files.clone();
            ensure!(
                download(files, &source, dir, &quiet).await?.digest == version.digest,
                "nothing was imported: it may be cut short, since two downloads differ and its \
                 server does not say how long it is. If this lasts, have the server send a \
                 Content-Length or a gzipped file"
            );
        }
        let import = Import { files: files.clone(), ..self.import.clone() };
        let checked = import.check(database, dir, &quiet).await?;
        let (deleted, items) =
            (checked.imported.deleted, Catalog::new(database).state().await?.items);
        if deleted * 2 > items.unsigned_abs() {
            let advice = self.advice();
            bail!("nothing was imported: it would delete {deleted} of the {items} items. {advice}");
        } else if let Some(sign) = version.sign_of_cut(&last, deleted > 0) {
            bail!("nothing was imported: it seems cut short, since {sign}. {}", self.advice());
        }
        // From here on the catalogue is no longer the last version, whatever becomes of this server.
        turn.set_imported(None).await?;
        let imported = checked.store(database, dir, &quiet).await?;
        version.problem = (imported.not_deleted > 0).then(|| {
            format!(
                "--items is not up to date: {} items that it lacks are not deleted, since any of \
                 them may be in its {} bad rows. Fix those rows, which the log names",
                imported.not_deleted, imported.skipped_rows
            )
        });
        turn.set_imported(Some(serde_json::to_string(&version)?)).await?;
        Ok((Refresh::Imported(imported.into()), version.problem))
    }

    fn advice(&self) -> String {
        let replace = if self.import.replace { " --replace" } else { "" };
        let flags = match self.flags.is_empty() {
            true => "",
            false => ", and with the flags by which this server reads it",
        };
        format!("If that is meant, run `nextup import items{replace}` with it once{flags}")
    }
}

/// Downloads the URLs that are not here yet.
async fn download(
    files: &mut Files,
    source: &str,
    dir: &DataDir,
    progress: &OnImportProgress,
) -> Result<Version> {
    files.download(dir.path(), progress).await?;
    let (files, source) = (files.clone(), source.to_owned());
    blocking(move || Version::of(&files, source)).await
}
