//! ONNX Runtime: getting it, loading it once, and its sessions on a CPU or a GPU.

mod arena;
mod cuda;
mod device;
mod gpu;
mod install;
mod installer;
mod library;
mod limits;
mod provider;
mod python;
mod session;
mod tensor;
mod trace;

pub use device::{Device, DeviceRequest};
pub use gpu::{Gpu, GpuInfo};
pub use install::{InstallProgress, InstalledRuntime, Wheel, cache_folder, ensure_runtime};
pub use library::{disable_telemetry, own_library, runtime_description};
pub use limits::{
    CUDA_HOST_BYTES, GPU_SESSION_BYTES, GpuQuota, HostBytes, HostMemory, Limits, OnFault,
    RUNTIME_BYTES,
};
pub use session::{CappedSession, SessionSpec};
pub use tensor::{floats, tensor};
pub use trace::NodePlacement;
