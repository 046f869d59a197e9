//! `nextup doctor`: runs the runtime, the device and the model as a job would.

use std::process::Stdio;

use anyhow::{Context, Result, bail};
use bytesize::ByteSize;
use clap::Args;
use nextup_model::{ItemTower, ModelSource};
use serde::Serialize;

use super::output::{Meter, Output};
use super::settings::Settings;
use crate::budget::{PeakMemory, process};
use crate::generation::archive::Archive;
use crate::generation::registry::active_in;
use crate::inference::{ModelChoice, Probe, Stress, probe, stress};
use crate::jobs::WorkerSettings;
use crate::store::{Database, blocking};

#[derive(Args)]
pub struct Doctor {
    /// Also trace which provider runs each operator of a text encoder, and run it out of memory
    #[arg(long)]
    stress: bool,
    /// The model's settings as JSON, from a server that tries them before it starts
    #[arg(long, hide = true)]
    trial: Option<String>,
}

#[derive(Serialize)]
pub struct Examination {
    pub runtime: Option<String>,
    pub kernel: &'static str,
    pub device: String,
    pub device_reason: String,
    pub model: ModelSource,
    pub model_bytes: u64,
    pub item: Option<ItemTower>,
    #[serde(flatten)]
    pub probe: Probe,
    #[serde(flatten)]
    pub stress: Option<Stress>,
    pub peak_memory_bytes: u64,
    pub job_share_bytes: u64,
    pub budget_bytes: u64,
    pub warnings: Vec<String>,
}

pub async fn run(
    settings: &Settings,
    output: Output,
    Doctor { stress, trial }: Doctor,
) -> Result<()> {
    let Some(trial) = trial else {
        let found = examine(settings.for_worker()?, settings.choice(), stress).await?;
        return output.print(&found, || describe(&found));
    };
    match examine(settings.for_worker()?, serde_json::from_str(&trial)?, false).await {
        Ok(found) => {
            tracing::info!("model {}, on {} ({})", found.model, found.device, found.device_reason);
            found.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
            Ok(())
        }
        Err(error) => Output { json: false }.print(&(), || format!("{error:#}")),
    }
}

/// Tries the model in a process of its own, so that a crash or its memory is not the caller's.
pub async fn try_apart(worker: &WorkerSettings, choice: &ModelChoice) -> Result<()> {
    let mut command = tokio::process::Command::new(std::env::current_exe()?);
    command.args(["doctor", "--trial", &serde_json::to_string(choice)?]);
    worker.pass_to(&mut command);
    let child = command.stdin(Stdio::null()).stdout(Stdio::piped()).kill_on_drop(true).spawn();
    let ended =
        child.context("cannot start a process to try the model")?.wait_with_output().await?;
    match String::from_utf8_lossy(&ended.stdout).trim() {
        "" if ended.status.success() => Ok(()),
        "" => bail!("the process that tried the model ended with {}", ended.status),
        complaint => bail!("{complaint}"),
    }
}

pub async fn examine(
    worker: WorkerSettings,
    choice: ModelChoice,
    stresses: bool,
) -> Result<Examination> {
    let WorkerSettings { dir, budget, device, .. } = worker;
    let active = active_in(&dir).await?;
    if let Some(id) = active.filter(|_| dir.object_store().is_some()) {
        Archive::new(&Database::open(&dir).await?, &dir)?.fetch(id).await?;
    }
    let active = active.map(|id| dir.generation(id));
    blocking(move || {
        let peak = PeakMemory::start();
        let chosen = choice.resolve(active.as_deref(), device, Meter::new().for_downloads())?;
        let probe = probe(&chosen.bundle, chosen.device.device, &budget)?;
        let stress = stresses
            .then(|| stress(&chosen.bundle, chosen.device.device, &budget, &probe))
            .transpose()?;
        let mut warnings = Vec::from_iter(choice.unused_by(&chosen.bundle));
        warnings.extend(probe.budget_for_item_graph_bytes.map(|bytes| {
            format!(
                "only stored rows are served: the item graph takes a budget of {}",
                ByteSize(bytes)
            )
        }));
        if process::is_in_memory(dir.path()) {
            warnings.push(
                "the data dir is on tmpfs, where the index takes memory beyond the budget".into(),
            );
        }
        if let Some(bytes) = process::machine_bytes().filter(|&bytes| bytes < budget.host_bytes) {
            warnings.push(format!("the budget is more than the {} that there is", ByteSize(bytes)));
        }
        Ok(Examination {
            runtime: nextup_model::runtime_description(),
            kernel: nextup_index::kernel::Kernel::best().name(),
            device: chosen.device.device.to_string(),
            device_reason: chosen.device.reason,
            model: chosen.source,
            model_bytes: chosen.bundle.bytes()?,
            item: chosen.bundle.item().cloned(),
            probe,
            stress,
            peak_memory_bytes: peak.bytes(),
            job_share_bytes: budget.split().job.total_bytes,
            budget_bytes: budget.host_bytes,
            warnings,
        })
    })
    .await
}

fn describe(found: &Examination) -> String {
    let Probe {
        dim,
        smallest_budget_bytes,
        rows,
        encoder,
        tokens_per_second,
        gpu_bytes,
        cases,
        ..
    } = found.probe;
    let shape = match &found.item {
        Some(ItemTower::Text(spec)) => {
            format!("{}, {} pooling, {} tokens", spec.precision, spec.pooling, spec.max_tokens)
        }
        Some(ItemTower::Table(_)) => format!("a table of {} rows", rows.unwrap_or(0)),
        Some(ItemTower::Onnx(_)) => format!("an item graph and {} stored rows", rows.unwrap_or(0)),
        None => "a ranker alone".into(),
    };
    let batches = encoder.map(|stats| {
        let (limit, longest) =
            (ByteSize(stats.batch_limit_bytes), ByteSize(stats.longest_input_bytes));
        format!("up to {limit}; the longest input takes {longest}")
    });
    let (peak, share) = (ByteSize(found.peak_memory_bytes), ByteSize(found.job_share_bytes));
    let lines = [
        ("runtime", found.runtime.clone()),
        ("kernel", Some(found.kernel.into())),
        ("device", Some(format!("{} ({})", found.device, found.device_reason))),
        ("model", Some(format!("{} ({shape}, {dim} wide)", found.model))),
        (
            "cases",
            (cases.passed > 0).then(|| format!("{} give the reference scores", cases.passed)),
        ),
        ("batches", batches),
        ("speed", tokens_per_second.map(|tokens| format!("{tokens} tokens a second"))),
        ("memory", Some(format!("peak {peak} of a job's {share}"))),
        ("gpu", gpu_bytes.map(|bytes| ByteSize(bytes).to_string())),
        (
            "budget",
            Some(format!(
                "{}; the smallest that works is {}",
                ByteSize(found.budget_bytes),
                ByteSize(smallest_budget_bytes)
            )),
        ),
    ];
    let warnings = found.warnings.iter().map(|warning| ("warning", Some(warning.clone())));
    lines
        .into_iter()
        .chain(found.stress.iter().flat_map(describe_stress))
        .chain(warnings)
        .filter_map(|(name, text)| Some(format!("{name:8} {}\n", text?)))
        .collect()
}

fn describe_stress(Stress { operators, overflow }: &Stress) -> Vec<(&'static str, Option<String>)> {
    let providers = operators.iter().map(|(provider, kinds)| {
        ("provider", format!("{provider} runs {}", Vec::from_iter(kinds.clone()).join(", ")))
    });
    let overflow = format!(
        "{} long texts at once took {} splits, and their vectors have a cosine of {:.4} or more to the usual ones",
        overflow.texts, overflow.split_batches, overflow.least_cosine
    );
    providers.chain([("overflow", overflow)]).map(|(name, text)| (name, Some(text))).collect()
}
