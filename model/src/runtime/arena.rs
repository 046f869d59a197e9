//! The parts of ONNX Runtime's arena that only its C API reaches: a hard cap and its counters.

#![allow(unsafe_code)]

use std::ffi::CStr;
use std::ptr;

use ort::AsPointer;
use ort::environment::Environment;
use ort::memory::{AllocationDevice, Allocator, AllocatorType, MemoryInfo, MemoryType};
use ort::session::Session;
use parking_lot::Mutex;

use crate::{Device, Error, Result};

/// `kSameAsRequested`. The default doubles each region, and reaches the cap with half unused.
const EXTEND_BY_REQUEST: usize = 1;

/// Runs `create` while the environment offers a CPU arena of at most `cap` bytes. A session made
/// with `with_env_allocators` keeps that arena for itself once it is withdrawn.
pub fn with_cpu_arena<T>(
    environment: &Environment,
    cap: u64,
    create: impl FnOnce() -> Result<T>,
) -> Result<T> {
    static REGISTRATION: Mutex<()> = Mutex::new(());
    let _only_one = REGISTRATION.lock();

    let (api, memory) = (ort::api(), memory_info(Device::Cpu)?);
    let keys = [c"max_mem".as_ptr(), c"arena_extend_strategy".as_ptr()];
    let values = [cap as usize, EXTEND_BY_REQUEST];
    let environment = environment.ptr().cast_mut();
    // SAFETY: both arrays have `keys.len()` elements, every pointer is live, and the configuration
    // is copied by the registration and released once.
    unsafe {
        let mut config = ptr::null_mut();
        let made = (api.CreateArenaCfgV2)(keys.as_ptr(), values.as_ptr(), keys.len(), &mut config);
        ort::Error::result_from_status(made)?;
        let registered = (api.CreateAndRegisterAllocator)(environment, memory.ptr(), config);
        (api.ReleaseArenaCfg)(config);
        ort::Error::result_from_status(registered)?;
    }
    let created = create();
    // SAFETY: both pointers are live, and sessions hold their own reference to the arena.
    unsafe {
        ort::Error::result_from_status((api.UnregisterAllocator)(environment, memory.ptr()))?
    };
    created
}

/// What the session's arena on `device` has taken from the system, in use or not.
pub fn held_bytes(session: &Session, device: Device) -> Result<u64> {
    let (api, allocator) = (ort::api(), Allocator::new(session, memory_info(device)?)?);
    // SAFETY: the allocator is live. The value is null or a C string that belongs to `stats`, and
    // it is parsed before `stats` is released.
    let bytes = unsafe {
        let mut stats = ptr::null_mut();
        ort::Error::result_from_status((api.AllocatorGetStats)(allocator.ptr(), &mut stats))?;
        let value = (api.GetKeyValue)(stats, c"TotalAllocated".as_ptr());
        let text = (!value.is_null()).then(|| CStr::from_ptr(value).to_string_lossy());
        let bytes = text.and_then(|text| text.parse().ok());
        (api.ReleaseKeyValuePairs)(stats);
        bytes
    };
    bytes.ok_or_else(|| Error::Inference(format!("this build has no memory arena on {device}")))
}

fn memory_info(device: Device) -> Result<MemoryInfo<'static>> {
    let (name, ordinal) = match device {
        Device::Cpu => (AllocationDevice::CPU, 0),
        Device::Cuda(ordinal) => (AllocationDevice::CUDA, ordinal as i32),
    };
    Ok(MemoryInfo::new(name, ordinal, AllocatorType::Arena, MemoryType::Default)?)
}
