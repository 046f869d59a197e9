//! `nextup doctor`: runs the runtime, the device and the model as a job would.

mod describe;
mod examine;

use std::io::{self, ErrorKind};
use std::process::Stdio;

use anyhow::{Context, Result, bail};
use clap::Args;
use nextup_model::DeviceRequest;
use serde::{Deserialize, Serialize};

use self::examine::earlier_fault;
pub use self::examine::{Depth, examine};
use super::output::Output;
use super::settings::Settings;
use crate::error::{ApiError, is_disk_full};
use crate::inference::{DeviceChoice, ModelChoice};
use crate::jobs::WorkerSettings;

#[derive(Args)]
pub struct Doctor {
    /// Also trace which provider runs each operator of a text encoder, and run it out of memory. On a GPU this is always done
    #[arg(long)]
    stress: bool,
    /// The model's settings as JSON, from a server that tries them before it starts
    #[arg(long, hide = true)]
    trial: Option<String>,
}

pub async fn run(
    settings: &Settings,
    output: Output,
    Doctor { stress, trial }: Doctor,
) -> Result<()> {
    let Some(trial) = trial else {
        let depth = if stress { Depth::Stress } else { Depth::StressOnGpu };
        let found = examine(settings.for_worker()?, settings.choice(), depth).await?;
        // What was found before a GPU failed belongs in a bug report too.
        output.print(&found, || describe::describe(&found))?;
        return found.passed().map(drop);
    };
    let found = examine(settings.for_worker()?, serde_json::from_str(&trial)?, Depth::Trial).await;
    let verdict = match found.and_then(|found| found.passed().map(drop).map(|()| found)) {
        Ok(found) => {
            tracing::info!("model {}, on {} ({})", found.model, found.device, found.device_reason);
            found.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
            Verdict::Works { gpu_fault: earlier_fault() }
        }
        Err(error) if is_disk_full(&error) => Verdict::DiskFull(format!("{error:#}")),
        Err(error) => Verdict::Fails(error.into()),
    };
    Output { json: true }.print(&verdict, String::new)
}

#[derive(Serialize, Deserialize)]
enum Verdict {
    Works { gpu_fault: Option<String> },
    Fails(ApiError),
    DiskFull(String),
    Crashes(String),
}

/// Tries the model in a process of its own, so that a crash or its memory is not the caller's.
///
/// If `auto` has had to give up a GPU, this says why.
pub async fn try_apart(worker: &WorkerSettings, choice: &ModelChoice) -> Result<Option<String>> {
    let crash = match trial(worker, choice).await? {
        Verdict::Works { gpu_fault } => return Ok(gpu_fault),
        Verdict::Fails(error) => bail!(error),
        Verdict::DiskFull(complaint) => bail!(io::Error::new(ErrorKind::StorageFull, complaint)),
        Verdict::Crashes(status) => format!("the process that tried the model ended with {status}"),
    };
    let on_cpu = WorkerSettings { device: DeviceRequest::Cpu, ..worker.clone() };
    if worker.device != DeviceRequest::Auto || !has_gpu(worker.device) {
        bail!("{crash}");
    }
    Box::pin(try_apart(&on_cpu, choice)).await.map(|_| Some(crash))
}

pub fn has_gpu(request: DeviceRequest) -> bool {
    DeviceChoice::find(request).is_ok_and(|choice| choice.gpu.is_some())
}

async fn trial(worker: &WorkerSettings, choice: &ModelChoice) -> Result<Verdict> {
    let mut command = tokio::process::Command::new(std::env::current_exe()?);
    command.args(["doctor", "--trial", &serde_json::to_string(choice)?]);
    worker.pass_to(&mut command);
    let child = command.stdin(Stdio::null()).stdout(Stdio::piped()).kill_on_drop(true).spawn();
    let ended =
        child.context("cannot start a process to try the model")?.wait_with_output().await?;
    Ok(serde_json::from_slice(&ended.stdout).unwrap_or(Verdict::Crashes(ended.status.to_string())))
}
