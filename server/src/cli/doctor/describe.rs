//! What `nextup doctor` prints for a person.

use bytesize::ByteSize;
use nextup_model::EncoderStats;

use super::examine::Examination;
use crate::inference::{ImageTrial, ModelTrial};

type Line = (&'static str, Option<String>);

pub fn describe(found: &Examination) -> String {
    let (peak, share) = (ByteSize(found.peak_memory_bytes), ByteSize(found.job_share_bytes));
    let smallest = found.trial.as_ref().map(|trial| ByteSize(trial.smallest_budget_bytes));
    let smallest = smallest.map(|bytes| format!("; the smallest that works is {bytes}"));
    let gpu = found.gpu_bytes.zip(found.gpu_budget_bytes);
    let overflow = found.overflow.map(|overflow| {
        format!(
            "{} long texts at once took {} splits, and their vectors have a cosine of {:.4} or more \
             to the usual ones",
            overflow.texts, overflow.split_batches, overflow.least_cosine
        )
    });

    let mut lines = vec![
        ("version", Some(format!("{} on {}", found.version, std::env::consts::ARCH))),
        ("runtime", found.runtime.clone()),
        ("kernel", Some(found.kernel.into())),
        ("device", Some(format!("{} ({})", found.device, found.device_reason))),
        ("model", Some(format!("{} ({})", found.model, shape(found)))),
    ];
    lines.extend(found.trial.iter().flat_map(of_runs));
    for (provider, kinds) in found.placement.iter().flat_map(|placement| &placement.operators) {
        let kinds = Vec::from_iter(kinds.clone()).join(", ");
        lines.push(("provider", Some(format!("{provider} runs {kinds}"))));
    }
    lines.extend([
        ("overflow", overflow),
        ("pictures", found.pictures.as_ref().map(of_pictures)),
        ("memory", Some(format!("peak {peak} of a job's {share}"))),
        (
            "gpu",
            gpu.map(|(peak, budget)| format!("peak {} of {}", ByteSize(peak), ByteSize(budget))),
        ),
        (
            "budget",
            Some(format!("{}{}", ByteSize(found.budget_bytes), smallest.unwrap_or_default())),
        ),
    ]);
    lines.extend(found.warnings.iter().map(|warning| ("warning", Some(warning.clone()))));
    lines.into_iter().filter_map(|(name, text)| Some(format!("{name:8} {}\n", text?))).collect()
}

fn shape(found: &Examination) -> String {
    let width = found.trial.as_ref().map(|trial| format!(", {} wide", trial.dim));
    format!("{}{}", found.item_encoder, width.unwrap_or_default())
}

fn of_pictures(ImageTrial { model, dim, device, decoding_bytes, .. }: &ImageTrial) -> String {
    format!("{model} ({dim} wide) on {device}; decoding one may take {}", ByteSize(*decoding_bytes))
}

fn of_runs(ModelTrial { encoder, graphs, cases, tokens_per_second, .. }: &ModelTrial) -> [Line; 4] {
    let batches = encoder.map(|stats| {
        let (limit, longest) =
            (ByteSize(stats.batch_limit_bytes), ByteSize(stats.longest_input_bytes));
        let padding = stats.padded_tokens.max(1) as f64 / stats.tokens.max(1) as f64;
        format!("up to {limit}, padded to {padding:.2} times their tokens; the longest input takes {longest}")
    });
    let all = || encoder.iter().chain(graphs.values());
    let checked: u64 = all().map(|stats| stats.checked_inputs).sum();
    let error = all().map(|stats: &EncoderStats| stats.largest_error).fold(0.0, f32::max);
    let agreement =
        format!("{checked} results differ from the CPU's by {error:.6} of their length at most");
    [
        (
            "cases",
            (cases.passed > 0).then(|| format!("{} give the reference scores", cases.passed)),
        ),
        ("checked", (checked > 0).then_some(agreement)),
        ("batches", batches),
        ("speed", tokens_per_second.map(|tokens| format!("{tokens} tokens a second"))),
    ]
}
