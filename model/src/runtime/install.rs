//! Finds Microsoft's wheel of ONNX Runtime, or installs it into the cache.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Stdio;

use super::installer::install_command;
use super::python::PythonEnvironment;
use crate::{Error, Result};

/// pyproject.toml and the Dockerfile name it too.
const VERSION: &str = "1.32.0";
const STAGING_PREFIX: &str = "installing-";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Wheel {
    Cpu,
    /// With NVIDIA's CUDA and cuDNN libraries.
    Gpu,
}

/// Whether pip writes what it is doing to stderr.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum InstallProgress {
    Shown,
    Hidden,
}

pub struct InstalledRuntime {
    /// It holds the wheel's package, and NVIDIA's beside it.
    pub folder: PathBuf,
    pub library: PathBuf,
}

impl Wheel {
    fn package(self) -> &'static str {
        match self {
            Self::Cpu => "onnxruntime",
            Self::Gpu => "onnxruntime-gpu",
        }
    }

    /// Both wheels hold the same files, so each has a folder of its own.
    fn folder_in(self, cache: &Path) -> PathBuf {
        cache.join(format!("{}-{VERSION}-{}", self.package(), std::env::consts::ARCH))
    }
}

impl InstalledRuntime {
    /// The library's name has its version, so no other version is taken.
    fn find(folder: PathBuf) -> Option<Self> {
        let names =
            [format!("libonnxruntime.so.{VERSION}"), format!("libonnxruntime.{VERSION}.dylib")];
        let mut paths = names.iter().map(|name| folder.join("onnxruntime/capi").join(name));
        Some(Self { library: paths.find(|path| path.is_file())?, folder })
    }
}

/// Where ONNX Runtime is installed, and other things that can be made again.
pub fn cache_folder() -> Result<PathBuf> {
    let missing = || Error::invalid("~".as_ref(), "there is no cache folder; set XDG_CACHE_HOME");
    Ok(dirs::cache_dir().ok_or_else(missing)?.join("nextup"))
}

/// Installs the wheel unless the program's Python environment or the cache has it.
pub fn ensure_runtime(wheel: Wheel, progress: InstallProgress) -> Result<InstalledRuntime> {
    let environment = PythonEnvironment::current();
    // A GPU wheel there is not trusted with a card: the CPU's may have overwritten part of it.
    if wheel == Wheel::Cpu
        && let Some(own) = environment.runtime_folders().find_map(InstalledRuntime::find)
    {
        return Ok(own);
    }
    let cache = cache_folder()?;
    let folder = wheel.folder_in(&cache);
    if !folder.is_dir() {
        // The GPU build also runs on a CPU.
        if let Some(for_gpu) = InstalledRuntime::find(Wheel::Gpu.folder_in(&cache)) {
            return Ok(for_gpu);
        }
        install(wheel, &cache, &environment, progress)?;
    }
    let hollow = format!("{} has no library in it; delete the folder", folder.display());
    InstalledRuntime::find(folder).ok_or(Error::NoRuntime(hollow))
}

/// The wheel's folder appears atomically, even if other processes install it too.
fn install(
    wheel: Wheel,
    cache: &Path,
    environment: &PythonEnvironment,
    progress: InstallProgress,
) -> Result<()> {
    let (package, folder) = (wheel.package(), wheel.folder_in(cache));
    fs::create_dir_all(cache).map_err(Error::io(cache))?;
    let lock = File::create(cache.join("install.lock")).map_err(Error::io(cache))?;
    lock.lock().map_err(Error::io(cache))?;
    if folder.is_dir() {
        return Ok(());
    }
    remove_interrupted_installs(cache);
    let staging = tempfile::TempDir::with_prefix_in(STAGING_PREFIX, cache);
    let staging = staging.map_err(Error::io(cache))?;
    let mut command = install_command(environment, staging.path()).ok_or_else(|| {
        Error::NoRuntime(format!("there is no Python with pip, and no uv, to install {package}"))
    })?;

    let (extras, size) = if wheel == Wheel::Gpu { ("[cuda,cudnn]", "2 GB") } else { ("", "25 MB") };
    tracing::info!("installing {package} {VERSION} (about {size}) into {}", folder.display());
    let target = staging.path().join("wheel");
    let shown = progress == InstallProgress::Shown;
    let output = command
        .arg("--target")
        .arg(&target)
        // Only the shared library is used, so the Python at hand need not match the wheel.
        .args(["--only-binary=:all:", "--python-version", "3.12"])
        .args((wheel == Wheel::Cpu).then_some("--no-deps"))
        .arg(format!("{package}{extras}=={VERSION}"))
        // pip unpacks there first, and /tmp may be in memory.
        .env("TMPDIR", staging.path())
        .stdout(if shown { std::io::stderr().into() } else { Stdio::null() })
        .output()
        .map_err(|error| Error::NoRuntime(format!("cannot install {package}: {error}")))?;
    if !output.status.success() {
        let said = String::from_utf8_lossy(&output.stderr);
        return Err(Error::NoRuntime(format!("cannot install {package}: {}", said.trim())));
    }
    if InstalledRuntime::find(target.clone()).is_none() {
        return Err(Error::NoRuntime(format!("the wheel of {package} has no library in it")));
    }
    fs::rename(&target, &folder).map_err(Error::io(&folder))
}

/// Each may hold gigabytes. The caller has the lock, so none is in use.
fn remove_interrupted_installs(cache: &Path) {
    for entry in fs::read_dir(cache).into_iter().flatten().flatten() {
        if entry.file_name().to_string_lossy().starts_with(STAGING_PREFIX) {
            _ = fs::remove_dir_all(entry.path());
        }
    }
}
