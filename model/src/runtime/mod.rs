//! ONNX Runtime: getting it, loading it once, and choosing the device.

mod arena;
mod cuda;
mod device;
mod install;
mod limits;
mod session;
mod tensor;
mod trace;

use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

pub use device::{Device, DeviceChoice, DeviceRequest};
pub use limits::{Limits, bytes_outside_arenas};
use ort::environment::Environment;
use ort::logging::LogLevel;
pub use session::CappedSession;
pub use tensor::{floats, tensor};
pub use trace::Operators;

use self::install::Wheel;
use crate::{Error, Result};

const TELEMETRY_SWITCH: &str = "ORT_DISABLE_TELEMETRY";

static LOADED: Mutex<Option<(Environment, PathBuf)>> = Mutex::new(None);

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
    let loaded = LOADED.lock().unwrap_or_else(PoisonError::into_inner);
    loaded.as_ref().map(|(_, path)| path.display().to_string())
}

pub fn cache_folder() -> Result<PathBuf> {
    let missing = || Error::invalid("~".as_ref(), "there is no cache folder; set XDG_CACHE_HOME");
    Ok(dirs::cache_dir().ok_or_else(missing)?.join("nextup"))
}

/// A process has one library, so the first call decides which. The GPU build also runs on CPU.
fn environment(wheel: Wheel) -> Result<Environment> {
    let mut loaded = LOADED.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some((environment, _)) = &*loaded {
        return Ok(environment.clone());
    }
    disable_telemetry();
    let library = match std::env::var_os("ORT_DYLIB_PATH").filter(|path| !path.is_empty()) {
        Some(path) => std::fs::canonicalize(&path).unwrap_or_else(|_| path.into()),
        None => {
            let folder = install::ensure(wheel)?;
            if wheel == Wheel::Gpu {
                cuda::preload_libraries(&folder)?;
            }
            install::library_in(&folder)?
        }
    };
    let environment = ort::init_from(&library)
        .map_err(|error| Error::NoRuntime(error.to_string()))?
        .with_telemetry(false)
        .with_logger(Arc::new(|level, _, _, _, message| match level {
            // An error also comes back from the call, which may well recover from it.
            LogLevel::Warning => tracing::warn!(target: "onnxruntime", "{message}"),
            _ => tracing::debug!(target: "onnxruntime", "{message}"),
        }))
        .build()?;
    environment.set_log_level(LogLevel::Warning);
    *loaded = Some((environment.clone(), library));
    Ok(environment)
}
