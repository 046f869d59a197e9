//! Installs Microsoft's wheel with pip, which knows the user's mirror, proxy and certificates.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::{Error, Result};

const VERSION: &str = "1.32.0";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Wheel {
    Cpu,
    /// With NVIDIA's CUDA and cuDNN libraries.
    Gpu,
}

/// Where ONNX Runtime is installed, and other things that can be made again.
pub fn cache_folder() -> Result<PathBuf> {
    let missing = || Error::invalid("~".as_ref(), "there is no cache folder; set XDG_CACHE_HOME");
    Ok(dirs::cache_dir().ok_or_else(missing)?.join("nextup"))
}

/// The folder that holds the wheel. It appears atomically, even if other processes install it too.
pub fn ensure(wheel: Wheel) -> Result<PathBuf> {
    let (package, extras, size) = match wheel {
        Wheel::Cpu => ("onnxruntime", "", "25 MB"),
        Wheel::Gpu => ("onnxruntime-gpu", "[cuda,cudnn]", "2 GB"),
    };
    let cache = cache_folder()?;
    let folder = cache.join(format!("{package}-{VERSION}-{}", std::env::consts::ARCH));
    if folder.is_dir() {
        return Ok(folder);
    }
    fs::create_dir_all(&cache).map_err(Error::io(&cache))?;
    let lock = File::create(cache.join("install.lock")).map_err(Error::io(&cache))?;
    lock.lock().map_err(Error::io(&cache))?;
    if folder.is_dir() {
        return Ok(folder);
    }

    tracing::info!(
        "installing {package} {VERSION} (about {size}) with pip into {}",
        folder.display()
    );
    let staging = tempfile::tempdir_in(&cache).map_err(Error::io(&cache))?;
    let target = staging.path().join("wheel");
    let output = Command::new("python3")
        .args(["-m", "pip", "install", "--quiet", "--no-compile", "--no-user", "--target"])
        .arg(&target)
        // Only the shared library is used, so the Python at hand need not match the wheel.
        .args(["--only-binary=:all:", "--python-version", "3.12"])
        .args((wheel == Wheel::Cpu).then_some("--no-deps"))
        .arg(format!("{package}{extras}=={VERSION}"))
        .env("PIP_REQUIRE_VIRTUALENV", "false")
        // `python3 -m` imports from its working folder first.
        .current_dir(staging.path())
        .stdin(Stdio::null())
        .output()
        .map_err(|error| Error::NoRuntime(format!("cannot run python3: {error}")))?;
    if !output.status.success() {
        let said = String::from_utf8_lossy(&output.stderr);
        return Err(Error::NoRuntime(format!("pip could not install {package}: {}", said.trim())));
    }
    library_in(&target)?;
    fs::rename(&target, &folder).map_err(Error::io(&folder))?;
    Ok(folder)
}

pub fn library_in(folder: &Path) -> Result<PathBuf> {
    let names = [format!("libonnxruntime.so.{VERSION}"), format!("libonnxruntime.{VERSION}.dylib")];
    let mut paths = names.iter().map(|name| folder.join("onnxruntime/capi").join(name));
    paths.find(|path| path.is_file()).ok_or_else(|| {
        Error::NoRuntime(format!("{} has no library in it; delete the folder", folder.display()))
    })
}
