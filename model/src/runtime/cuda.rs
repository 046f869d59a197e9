//! The NVIDIA driver and libraries, loaded at run time so that the build needs none of them.

#![allow(unsafe_code)]

use std::ffi::{CStr, c_char, c_int, c_uint};
use std::path::Path;

use libloading::Library;
use nvml_wrapper::Nvml;
use nvml_wrapper::enums::device::UsedGpuMemory;
use nvml_wrapper::error::NvmlError;

use crate::{Error, Result};

/// CUDA 13, which the pinned wheel is built for, in the driver's notation.
const WHEEL_CUDA_VERSION: i32 = 13_000;

/// Where NVIDIA's wheels put what the CUDA provider links to, each after those it depends on.
const LIBRARIES: [&str; 7] = [
    "cu13/lib/libcudart.so.13",
    "cu13/lib/libcublasLt.so.13",
    "cu13/lib/libcublas.so.13",
    "cu13/lib/libnvrtc.so.13",
    "cu13/lib/libcurand.so.10",
    "cu13/lib/libcufft.so.12",
    "cudnn/lib/libcudnn.so.9",
];

/// The provider asks for these by name, which the loader resolves only if they are loaded already.
pub fn preload_libraries(wheel_folder: &Path) -> Result<()> {
    let paths = LIBRARIES.iter().map(|library| wheel_folder.join("nvidia").join(library));
    // The provider's own load reports any that it needs and cannot find.
    for path in paths.filter(|path| path.exists()) {
        // SAFETY: loading runs the initialisers of NVIDIA's libraries, which are never unloaded.
        let library = unsafe { Library::new(&path) };
        let failed = |error| Error::NoCuda(format!("cannot load {}: {error:?}", path.display()));
        std::mem::forget(library.map_err(failed)?);
    }
    Ok(())
}

/// A card as NVML sees it: with the memory that no arena counts.
pub struct Gpu {
    nvml: Nvml,
    bus_id: String,
}

impl Gpu {
    pub fn open(ordinal: u32) -> Result<Self> {
        let bus_id = bus_id(ordinal).map_err(Error::NoCuda)?;
        Ok(Self { nvml: Nvml::init().map_err(no_cuda)?, bus_id })
    }

    pub fn name(&self) -> Result<String> {
        self.device()?.name().map_err(no_cuda)
    }

    pub fn check_driver_runs_wheel(&self) -> Result<()> {
        let version = self.nvml.sys_cuda_driver_version().map_err(no_cuda)?;
        if version < WHEEL_CUDA_VERSION {
            return Err(Error::NoCuda(format!(
                "the driver supports CUDA {}, and ONNX Runtime needs 13; upgrade the driver, or \
                 set ORT_DYLIB_PATH to a build for that version",
                version / 1000
            )));
        }
        Ok(())
    }

    pub fn free_bytes(&self) -> Result<u64> {
        Ok(self.device()?.memory_info().map_err(no_cuda)?.free)
    }

    /// What this process holds. Inside a container NVML lists other process ids than ours, and
    /// then the fall in free memory since `free_before` stands in.
    pub fn held_bytes(&self, free_before: u64) -> Result<u64> {
        let processes = self.device()?.running_compute_processes().unwrap_or_default();
        let ours = processes.into_iter().find(|process| process.pid == std::process::id());
        match ours.map(|process| process.used_gpu_memory) {
            Some(UsedGpuMemory::Used(bytes)) => Ok(bytes),
            _ => Ok(free_before.saturating_sub(self.free_bytes()?)),
        }
    }

    fn device(&self) -> Result<nvml_wrapper::Device<'_>> {
        self.nvml.device_by_pci_bus_id(self.bus_id.as_str()).map_err(no_cuda)
    }
}

fn no_cuda(error: NvmlError) -> Error {
    Error::NoCuda(format!("NVML: {error}"))
}

/// CUDA and NVML number cards differently, and only CUDA obeys `CUDA_VISIBLE_DEVICES`. The bus id
/// names the same card in both.
fn bus_id(ordinal: u32) -> Result<String, String> {
    type Init = unsafe extern "C" fn(c_uint) -> c_int;
    type DeviceGet = unsafe extern "C" fn(*mut c_int, c_int) -> c_int;
    type GetBusId = unsafe extern "C" fn(*mut c_char, c_int, c_int) -> c_int;

    let check = |status, problem: &str| match status {
        0 => Ok(()),
        status => Err(format!("{problem} (CUDA error {status})")),
    };
    let incomplete = |error: libloading::Error| format!("libcuda.so.1 is incomplete: {error}");
    let mut buffer = [0u8; 32];
    // SAFETY: the types are those of the driver API's cuda.h, the pointers outlive the calls, the
    // buffer's length is passed with it, and the driver is never unloaded.
    unsafe {
        let driver = Library::new("libcuda.so.1")
            .map_err(|_| "there is no NVIDIA driver (libcuda.so.1)".to_owned())?;
        let driver = Box::leak(Box::new(driver));
        let init = driver.get::<Init>("cuInit").map_err(incomplete)?;
        let device_get = driver.get::<DeviceGet>("cuDeviceGet").map_err(incomplete)?;
        let get_bus_id = driver.get::<GetBusId>("cuDeviceGetPCIBusId").map_err(incomplete)?;
        let mut device = 0;
        check(init(0), "the NVIDIA driver finds no GPU")?;
        check(device_get(&mut device, ordinal as c_int), &format!("there is no GPU {ordinal}"))?;
        let status = get_bus_id(buffer.as_mut_ptr().cast(), buffer.len() as c_int, device);
        check(status, "the GPU has no bus id")?;
    }
    let bus_id = CStr::from_bytes_until_nul(&buffer).map_err(|error| error.to_string())?;
    Ok(bus_id.to_string_lossy().into_owned())
}
