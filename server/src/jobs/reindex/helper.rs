//! A worker with no job of its own encodes chunks of another's.

use std::time::Duration;

use anyhow::{Context, Result};

use super::request::ReindexRequest;
use crate::build::{self, Checkpoint};
use crate::generation::{MODEL, NAMES};
use crate::jobs::queue::Queue;
use crate::jobs::settings::WorkerSettings;
use crate::jobs::stores::Stores;
use crate::store::{Database, blocking, files, retry_in_outage};

const POLL: Duration = Duration::from_secs(1);

/// True if it has helped. The process must then end, since it has loaded a model.
pub async fn help_if_wanted(settings: &WorkerSettings, stores: &Stores) -> Result<bool> {
    let Stores { database, archive, chunks: Some(chunks), .. } = stores else { return Ok(false) };
    let Some(offer @ (job, attempt)) = chunks.on_offer().await? else { return Ok(false) };
    let row = Queue::new(database).row(job).await?;
    let request: ReindexRequest = serde_json::from_str(&row.request)?;
    let checkpoint: Checkpoint = serde_json::from_str(&row.checkpoint)?;
    let folder = settings.dir.generation(job).with_extension("helping");
    let helping = async {
        let exchange = chunks.exchange(job, attempt)?;
        let files = checkpoint.files.context("its model is in no store")?;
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
                while retry_in_outage(|| chunks.on_offer()).await? == Some(offer) {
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
