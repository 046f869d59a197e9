//! Loads ONNX Runtime's shared library, once in a process.

use std::path::PathBuf;
use std::sync::Arc;

use ort::environment::Environment;
use ort::logging::LogLevel;
use parking_lot::Mutex;

use super::cuda;
use super::install::{InstallProgress, Wheel, ensure_runtime};
use crate::{Error, GpuFault, Result};

const TELEMETRY_SWITCH: &str = "ORT_DISABLE_TELEMETRY";

/// It warns of shapes that it works out on the CPU. `doctor` lists the operators that matter.
const PLACEMENT_NOTES: [&str; 2] = ["Some nodes were not assigned", "Rerunning with verbose"];

static LOADED: Mutex<Option<(Environment, PathBuf, Wheel)>> = Mutex::new(None);

/// Microsoft's builds send telemetry unless this is set before they load. Loading does it too, but
/// a program with threads should call this before it starts any.
#[allow(unsafe_code)]
pub fn disable_telemetry() {
    if std::env::var_os(TELEMETRY_SWITCH).is_none_or(|value| value != "1") {
        // SAFETY: the hazard is C code reading the environment on another thread. `nextup` gets
        // here first from the top of `main`, and every later call finds the variable set.
        unsafe { std::env::set_var(TELEMETRY_SWITCH, "1") };
    }
}

/// The library that this process has loaded, if any.
pub fn runtime_description() -> Option<String> {
    LOADED.lock().as_ref().map(|(_, path, _)| path.display().to_string())
}

/// The library that the user has named.
pub fn own_library() -> Option<PathBuf> {
    std::env::var_os("ORT_DYLIB_PATH").filter(|path| !path.is_empty()).map(PathBuf::from)
}

/// A process has one library, so the first call decides which. The GPU build also runs on CPU.
pub fn environment(wheel: Wheel) -> Result<Environment> {
    let mut loaded = LOADED.lock();
    if let Some((environment, _, loaded)) = &*loaded {
        if (wheel, *loaded) == (Wheel::Gpu, Wheel::Cpu) && own_library().is_none() {
            let detail = "this process has loaded ONNX Runtime's CPU build already; restart it";
            return Err(GpuFault::Failing(detail.into()).into());
        }
        return Ok(environment.clone());
    }
    disable_telemetry();
    let library = match own_library() {
        Some(path) => std::fs::canonicalize(&path).unwrap_or(path),
        None => {
            let runtime = ensure_runtime(wheel, InstallProgress::Hidden)?;
            if wheel == Wheel::Gpu {
                cuda::preload_libraries(&runtime.folder)?;
            }
            runtime.library
        }
    };
    let environment = ort::init_from(&library)
        .map_err(|error| Error::NoRuntime(error.to_string()))?
        .with_telemetry(false)
        .with_logger(Arc::new(|level, _, _, _, message| match level {
            // An error also comes back from the call, which may well recover from it.
            LogLevel::Warning if !PLACEMENT_NOTES.iter().any(|note| message.starts_with(note)) => {
                tracing::warn!(target: "onnxruntime", "{message}")
            }
            _ => tracing::debug!(target: "onnxruntime", "{message}"),
        }))
        .build()?;
    environment.set_log_level(LogLevel::Warning);
    *loaded = Some((environment.clone(), library, wheel));
    Ok(environment)
}
