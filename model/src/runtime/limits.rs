//! What a model may take, and what loading one takes beside its arenas.

use std::sync::{Arc, OnceLock};

use super::{Device, Gpu};
use crate::GpuFault;

const MIB: u64 = 1 << 20;
/// ONNX Runtime's own heap: operator schemas, kernel registries and thread pools.
pub const RUNTIME_BYTES: u64 = 24 * MIB;
/// An allowance for the host side of the CUDA libraries. It has not been measured.
pub const CUDA_HOST_BYTES: u64 = 1024 * MIB;
/// What a GPU's session keeps on the host beside weights: shapes, and outputs on their way back.
pub const GPU_SESSION_BYTES: u64 = 64 * MIB;

#[derive(Clone)]
pub struct Limits {
    /// Covers the runtime, the tokenizers, the weights and every batch, but not NVIDIA's libraries.
    pub host_bytes: u64,
    pub threads: usize,
    /// With it, graphs run there. They are loaded on the CPU too, which checks the GPU's results.
    pub gpu: Option<GpuQuota>,
}

/// The least `host_bytes` with which a model loads, by what it is loaded for.
#[derive(Clone, Copy, Debug)]
pub struct HostMemory {
    /// A server can do without an item graph.
    pub to_serve: HostBytes,
    /// A job can do without it if the bundle has an item table too.
    pub to_build: HostBytes,
    pub all_graphs: HostBytes,
}

#[derive(Clone, Copy, Debug)]
pub struct HostBytes {
    pub on_cpu: u64,
    pub on_gpu: u64,
}

impl HostMemory {
    /// For a model of one graph, which is always loaded.
    pub(crate) fn always(bytes: HostBytes) -> Self {
        Self { to_serve: bytes, to_build: bytes, all_graphs: bytes }
    }
}

impl HostBytes {
    pub fn on(self, gpu: bool) -> u64 {
        if gpu { self.on_gpu } else { self.on_cpu }
    }
}

impl Device {
    /// Where graphs run that are loaded with this quota.
    pub fn of(quota: Option<&GpuQuota>) -> Self {
        quota.map_or(Self::Cpu, |quota| Self::Cuda(quota.gpu.info.ordinal))
    }
}

/// One model's part of a GPU. When any of its graphs finds a fault, all of them leave the GPU.
#[derive(Clone)]
pub struct GpuQuota {
    pub gpu: Arc<Gpu>,
    pub(crate) fraction: f64,
    pub(crate) on_fault: OnFault,
    fault: Arc<OnceLock<GpuFault>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum OnFault {
    /// Loads and runs fail with [`Error::Gpu`](crate::Error::Gpu).
    Fail,
    /// They go on, on the CPU.
    UseCpu,
}

impl GpuQuota {
    /// `fraction` is of what the budget leaves for weights and batches.
    pub fn new(gpu: Arc<Gpu>, fraction: f64, on_fault: OnFault) -> Self {
        Self { gpu, fraction, on_fault, fault: Arc::default() }
    }

    /// Why the model has left the GPU.
    pub fn fault(&self) -> Option<&GpuFault> {
        self.fault.get()
    }

    /// Keeps the first fault, and returns it.
    pub(crate) fn record(&self, fault: GpuFault) -> GpuFault {
        self.fault.get_or_init(|| fault).clone()
    }

    pub(crate) fn capped_at(&self, bytes: u64) -> Self {
        let fraction = self.fraction.min(bytes as f64 / self.gpu.arena_bytes().max(1) as f64);
        Self { fraction, ..self.clone() }
    }

    /// For one of several `graphs`: its `own` weights, and an equal part of what `all` leave.
    pub(crate) fn for_graph(&self, own: u64, all: u64, graphs: u64) -> Self {
        let arena_bytes = self.gpu.arena_bytes().max(1) as f64;
        let spare = (arena_bytes * self.fraction - all as f64).max(0.0) / graphs as f64;
        Self { fraction: ((own as f64 + spare) / arena_bytes).min(self.fraction), ..self.clone() }
    }
}
