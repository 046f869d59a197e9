//! A worker with no job of its own encodes chunks of another's.

use std::time::Duration;

use anyhow::{Context, Result};

use super::{Queue, WorkerSettings};
use crate::build::{self, Exchange};
use crate::generation::archive::Archive;
use crate::generation::{MODEL, NAMES};
use crate::store::{Database, blocking, files};

const POLL: Duration = Duration::from_secs(1);

/// After true, the process must end, since it has loaded a model.
pub async fn help_if_wanted(
    settings: &WorkerSettings,
    database: &Database,
    archive: &Archive,
) -> Result<bool> {
    if !database.is_shared() || archive.objects().is_none() {
        return Ok(false);
    }
    let Some(offer @ (job, attempt)) = Exchange::on_offer(database).await? else {
        return Ok(false);
    };
    let (request, checkpoint) = Queue::new(database).plan_of(job).await?;
    let folder = settings.dir.generation(job).with_extension("helping");
    let helping = async {
        let exchange = Exchange::new(database, archive, job, attempt, settings.dir.name()?);
        let (exchange, files) =
            exchange.zip(checkpoint.files).context("its model is in no store")?;
        tracing::info!("helping to encode job {job}");
        archive.restore(job, &files.only(&[MODEL, NAMES]), &folder).await?;
        let (folder, device, budget) =
            (folder.clone(), request.device.unwrap_or(settings.device), settings.budget);
        blocking(move || build::help(&exchange, &folder, device, &budget)).await
    };
    tokio::select! {
        helped = helping => match helped {
            Ok(chunks) => tracing::info!("encoded {chunks} chunks of job {job}"),
            Err(error) => {
                tracing::warn!("cannot help with job {job}: {error:#}");
                while Exchange::on_offer(&database.retrying()).await? == Some(offer) {
                    tokio::time::sleep(POLL).await;
                }
            }
        },
        // The job was canceled or its worker died, and this one may be needed to take it over.
        ended = lease_ends(database, job, attempt) => ended?,
    }
    files::remove_folder(&folder).map(|()| true)
}

async fn lease_ends(database: &Database, job: i64, attempt: i64) -> Result<()> {
    while Queue::new(&database.retrying()).is_leased(job, attempt).await? {
        tokio::time::sleep(POLL).await;
    }
    Ok(())
}
