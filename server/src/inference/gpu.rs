//! The GPU that a process has opened, and what becomes of a fault in a worker and in a server.

use std::sync::{Arc, OnceLock};

use anyhow::Result;
use nextup_model::{
    Bundle, DeviceRequest, Error, Gpu, GpuFault, GpuInfo, GpuQuota, OnFault, Workload,
};

use super::device::{DeviceChoice, GpuSkipped, gpu_not_used};
use crate::budget::{Budget, process};
use crate::error::ErrorCode;

/// The GPU of a process that runs one model at a time, and stops when the GPU fails it.
#[derive(Default)]
pub struct WorkerGpu(OnceLock<GpuQuota>);

impl WorkerGpu {
    /// Opens the chosen GPU, unless it is open. `served` are the bundles that a server runs or will
    /// run: if one of them scores on the GPU, the server has half of its budget.
    pub fn open(
        &self,
        choice: &DeviceChoice,
        budget: &Budget,
        served: &[&Bundle],
    ) -> Result<Option<GpuQuota>, Error> {
        let Some(info) = &choice.gpu else { return Ok(None) };
        if self.0.get().is_none() {
            let with_server = served.iter().any(|bundle| bundle.workload() == Workload::Scoring);
            let gpu = Gpu::open(info.clone(), budget.gpu_bytes, with_server)?;
            self.0.get_or_init(|| GpuQuota::new(gpu, 1.0, OnFault::Fail));
        }
        Ok(self.0.get().cloned())
    }

    pub fn get(&self) -> Option<&Gpu> {
        self.0.get().map(|quota| &*quota.gpu)
    }

    /// The GPU's fault behind `outcome`, if any. A fault counts even where the work went on.
    pub fn fault<T>(&self, request: DeviceRequest, outcome: &Result<T>) -> Option<GpuFault> {
        if let Some(fault) = self.0.get().and_then(GpuQuota::fault) {
            return Some(fault.clone());
        }
        let error = outcome.as_ref().err()?;
        let lacks_memory = ErrorCode::of(error) == ErrorCode::MemoryBudget
            || matches!(error.downcast_ref(), Some(Error::TooLittleMemory { .. }));
        match error.downcast_ref() {
            Some(Error::Gpu(fault)) => Some(fault.clone()),
            _ if lacks_memory && self.get().is_some() && request == DeviceRequest::Auto => {
                Some(GpuFault::Full(format!("with CUDA, {error}")))
            }
            _ => None,
        }
    }
}

/// The GPU of a server, which runs user towers and rerankers on it. A fault holds until a restart.
#[derive(Default)]
pub struct ServerGpu {
    pub request: DeviceRequest,
    gpu: OnceLock<Arc<Gpu>>,
    /// What a trial has found. It becomes the fault when a model wants the GPU.
    trial_fault: OnceLock<String>,
    fault: OnceLock<String>,
    held_before_opening: OnceLock<u64>,
}

impl ServerGpu {
    pub fn new(request: DeviceRequest) -> Self {
        Self { request, ..Self::default() }
    }

    pub fn choose(&self, bundle: &Bundle, budget: &Budget) -> Result<Option<GpuInfo>> {
        let scores = bundle.workload() == Workload::Scoring;
        let choice = match self.fault.get().or(self.trial_fault.get()) {
            _ if !scores && !matches!(self.request, DeviceRequest::Cuda(_)) => {
                return Ok(None);
            }
            Some(fault) => DeviceChoice::after_fault(fault),
            None => DeviceChoice::find(self.request)?,
        };
        if !scores {
            // A process has one build of ONNX Runtime, so `--device cuda` loads the GPU build now.
            choice.gpu.iter().try_for_each(GpuInfo::load_runtime).map_err(Error::Gpu)?;
            return Ok(None);
        }
        let choice = choice.for_bundle(bundle, budget)?;
        tracing::info!("scoring on {} ({})", choice.device(), choice.reason);
        if choice.skipped == Some(GpuSkipped::ByFault) {
            self.avoid(choice.reason);
        }
        Ok(choice.gpu)
    }

    /// `None` if `auto` gives way to the CPU.
    pub fn open(&self, info: GpuInfo, budget: &Budget) -> Result<Option<Arc<Gpu>>> {
        if self.gpu.get().is_none() {
            self.held_before_opening.get_or_init(held_by_process);
            match Gpu::open(info, budget.gpu_bytes, true) {
                Ok(gpu) => _ = self.gpu.set(gpu),
                Err(fault) if self.request == DeviceRequest::Auto => self.avoid(fault.to_string()),
                Err(fault) => return Err(Error::Gpu(fault).into()),
            }
        }
        Ok(self.gpu.get().cloned())
    }

    /// How much the process has grown since it opened the GPU.
    pub fn host_growth_bytes(&self) -> u64 {
        self.held_before_opening.get().map_or(0, |&before| held_by_process().saturating_sub(before))
    }

    pub fn distrust(&self, fault: String) {
        self.trial_fault.get_or_init(|| fault);
    }

    pub fn avoid(&self, fault: String) {
        self.fault.get_or_init(|| {
            tracing::warn!("{}", gpu_not_used(&fault));
            fault
        });
    }

    pub fn fault(&self) -> Option<String> {
        self.fault.get().cloned()
    }

    pub fn held_bytes(&self) -> Option<u64> {
        self.gpu.get().map(|gpu| gpu.held_bytes())
    }
}

fn held_by_process() -> u64 {
    process::trim_heap();
    process::held_bytes(std::process::id()).unwrap_or(0)
}
