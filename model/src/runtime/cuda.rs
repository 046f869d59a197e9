//! The NVIDIA driver and libraries, loaded at run time so that the build needs none of them.

#![allow(unsafe_code)]

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::path::Path;
use std::ptr;
use std::sync::LazyLock;

use libloading::Library;

use crate::{GpuFault, Result};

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
/// `CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR` and `_MINOR`.
const CAPABILITY: [c_int; 2] = [75, 76];
const ERROR_OUT_OF_MEMORY: c_int = 2;

/// The provider asks for these by name, which the loader resolves only if they are loaded already.
pub fn preload_libraries(wheel_folder: &Path) -> Result<()> {
    let paths = LIBRARIES.iter().map(|library| wheel_folder.join("nvidia").join(library));
    // The provider's own load reports any that it needs and cannot find.
    for path in paths.filter(|path| path.exists()) {
        // SAFETY: loading runs the initialisers of NVIDIA's libraries, which are never unloaded.
        let library = unsafe { Library::new(&path) };
        let failed = |error| format!("cannot load {}: {error:?}", path.display());
        std::mem::forget(library.map_err(|error| GpuFault::Failing(failed(error)))?);
    }
    Ok(())
}

/// The calls of the driver API, with their types in cuda.h.
struct Driver {
    init: unsafe extern "C" fn(c_uint) -> c_int,
    version: unsafe extern "C" fn(*mut c_int) -> c_int,
    device: unsafe extern "C" fn(*mut c_int, c_int) -> c_int,
    attribute: unsafe extern "C" fn(*mut c_int, c_int, c_int) -> c_int,
    bus_id: unsafe extern "C" fn(*mut c_char, c_int, c_int) -> c_int,
    retain_context: unsafe extern "C" fn(*mut *mut c_void, c_int) -> c_int,
    set_context: unsafe extern "C" fn(*mut c_void) -> c_int,
    memory: unsafe extern "C" fn(*mut usize, *mut usize) -> c_int,
}

static DRIVER: LazyLock<Result<Driver, libloading::Error>> = LazyLock::new(|| {
    // SAFETY: each symbol has the type that cuda.h gives it, and the library is never unloaded.
    unsafe {
        let library: &Library = Box::leak(Box::new(Library::new("libcuda.so.1")?));
        Ok(Driver {
            init: *library.get("cuInit")?,
            version: *library.get("cuDriverGetVersion")?,
            device: *library.get("cuDeviceGet")?,
            attribute: *library.get("cuDeviceGetAttribute")?,
            bus_id: *library.get("cuDeviceGetPCIBusId")?,
            retain_context: *library.get("cuDevicePrimaryCtxRetain")?,
            set_context: *library.get("cuCtxSetCurrent")?,
            memory: *library.get("cuMemGetInfo_v2")?,
        })
    }
});

/// A card, or a MIG slice of one. Finding it takes none of its memory.
#[derive(Clone)]
pub struct CudaDevice {
    driver: &'static Driver,
    handle: c_int,
    /// The latest CUDA that the driver runs, such as 13000 for 13.0.
    pub driver_version: i32,
    pub capability: [i32; 2],
    /// CUDA and NVML number cards differently, and only CUDA obeys `CUDA_VISIBLE_DEVICES`. This
    /// names the same card in both.
    pub bus_id: String,
}

/// The device's primary context, which ONNX Runtime uses too. It lasts as long as the process.
pub struct Context {
    driver: &'static Driver,
    address: usize,
}

fn check(status: c_int, fault: fn(String) -> GpuFault, what: &str) -> Result<(), GpuFault> {
    match status {
        0 => Ok(()),
        ERROR_OUT_OF_MEMORY => Err(GpuFault::Full(format!("{what}, since the GPU is full"))),
        _ => Err(fault(format!("{what} (CUDA error {status})"))),
    }
}

impl CudaDevice {
    pub fn find(ordinal: u32) -> Result<Self, GpuFault> {
        let absent = |_| GpuFault::Absent("there is no NVIDIA driver (libcuda.so.1)".into());
        let driver = DRIVER.as_ref().map_err(absent)?;
        let (mut handle, mut driver_version, mut capability) = (0, 0, [0; 2]);
        let (mut bus_id, silent) = ([0u8; 32], "the NVIDIA driver does not describe its GPU");
        // SAFETY: every pointer outlives its call, and the buffer's length is passed with it.
        unsafe {
            check((driver.init)(0), GpuFault::Absent, "the NVIDIA driver finds no GPU")?;
            let found = (driver.device)(&mut handle, ordinal as c_int);
            check(found, GpuFault::Absent, &format!("there is no GPU {ordinal}"))?;
            check((driver.version)(&mut driver_version), GpuFault::Failing, silent)?;
            for (part, attribute) in capability.iter_mut().zip(CAPABILITY) {
                check((driver.attribute)(part, attribute, handle), GpuFault::Failing, silent)?;
            }
            let named = (driver.bus_id)(bus_id.as_mut_ptr().cast(), bus_id.len() as c_int, handle);
            check(named, GpuFault::Failing, silent)?;
        }
        let bus_id = CStr::from_bytes_until_nul(&bus_id).unwrap_or_default().to_string_lossy();
        Ok(Self { driver, handle, driver_version, capability, bus_id: bus_id.into() })
    }

    pub fn context(&self) -> Result<Context, GpuFault> {
        let mut context = ptr::null_mut();
        // SAFETY: the pointer outlives the call, and the handle came from this driver.
        let status = unsafe { (self.driver.retain_context)(&mut context, self.handle) };
        check(status, GpuFault::Failing, "CUDA cannot start")?;
        Ok(Context { driver: self.driver, address: context.expose_provenance() })
    }
}

impl Context {
    /// The free and the total bytes. Unlike NVML's, these are a MIG slice's own.
    pub fn memory(&self) -> Result<(u64, u64), GpuFault> {
        let (mut free, mut total, silent) = (0, 0, "the GPU does not tell its memory");
        // SAFETY: the context is never released, and both pointers outlive the call.
        unsafe {
            let context = ptr::with_exposed_provenance_mut(self.address);
            check((self.driver.set_context)(context), GpuFault::Failing, silent)?;
            check((self.driver.memory)(&mut free, &mut total), GpuFault::Failing, silent)?;
        }
        Ok((free as u64, total as u64))
    }
}
