//! `nextup install-runtime`.

use anyhow::Result;
use clap::{Args, ValueEnum};
use nextup_model::{InstallProgress, Wheel, ensure_runtime, own_library};
use serde_json::json;

use super::output::Output;
use super::settings::Settings;

#[derive(Args)]
pub struct InstallRuntime {
    /// cpu is about 25 MB. cuda, with NVIDIA's libraries, is about 2 GB and needs no card to install
    build: RuntimeBuild,
}

#[derive(Clone, Copy, ValueEnum)]
enum RuntimeBuild {
    Cpu,
    Cuda,
}

pub fn run(settings: &Settings, output: Output, arguments: InstallRuntime) -> Result<()> {
    let wheel = match arguments.build {
        RuntimeBuild::Cpu => Wheel::Cpu,
        RuntimeBuild::Cuda => Wheel::Gpu,
    };
    let progress =
        if settings.logs_json() { InstallProgress::Hidden } else { InstallProgress::Shown };
    let runtime = ensure_runtime(wheel, progress)?;
    if let Some(named) = own_library() {
        tracing::warn!("while ORT_DYLIB_PATH is set, Nextup loads {} instead", named.display());
    }
    let (folder, library) = (runtime.folder.to_string_lossy(), runtime.library.to_string_lossy());
    output.print(&json!({"folder": folder, "library": library}), || {
        format!("ONNX Runtime is installed in {folder}")
    })
}
