//! Decides between the CPU and a GPU, and says why. This installs and allocates nothing.

use anyhow::Result;
use bytesize::MIB;
use nextup_model::{Bundle, Device, DeviceRequest, Error, GpuFault, GpuInfo, Precision, Workload};

use super::needs::{needs, needs_of_all_graphs_on_gpu};
use crate::budget::Budget;

#[derive(Clone)]
pub struct DeviceChoice {
    pub request: DeviceRequest,
    pub gpu: Option<GpuInfo>,
    pub reason: String,
    pub skipped: Option<GpuSkipped>,
}

/// Why there is a GPU that is not used.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum GpuSkipped {
    /// The settings or the model leave it out.
    BySettings,
    /// Something is wrong with it.
    ByFault,
}

impl DeviceChoice {
    /// A request for CUDA gets CUDA or an error.
    pub fn find(request: DeviceRequest) -> Result<Self, Error> {
        let on_cpu = |reason| Self { request, gpu: None, reason, skipped: None };
        let found = match request {
            DeviceRequest::Cpu => return Ok(on_cpu("as requested".into())),
            DeviceRequest::Cuda(ordinal) => Ok(GpuInfo::find(ordinal)?),
            DeviceRequest::Auto => GpuInfo::find(0),
        };
        Ok(match found {
            Ok(gpu) => Self { gpu: Some(gpu.clone()), ..on_cpu(format!("found {gpu}")) },
            Err(GpuFault::Absent(reason)) => on_cpu(reason),
            Err(fault) => Self::after_fault(fault),
        })
    }

    /// The CPU, where `auto` has given up its GPU.
    pub fn after_fault(fault: impl ToString) -> Self {
        Self::skipping_gpu(GpuSkipped::ByFault, fault.to_string())
    }

    pub(super) fn skipping_gpu(why: GpuSkipped, reason: String) -> Self {
        Self { request: DeviceRequest::Auto, gpu: None, reason, skipped: Some(why) }
    }

    /// `auto` keeps its GPU only if the model gains by it and the budget has room for it.
    pub fn for_bundle(self, bundle: &Bundle, budget: &Budget) -> Result<Self> {
        if bundle.workload() == Workload::Lookup {
            let reason = "a table runs no model".into();
            return Ok(Self { gpu: None, reason, skipped: None, ..self });
        }
        let Some(gpu) = &self.gpu else { return Ok(self) };
        if self.request != DeviceRequest::Auto {
            return Ok(budget.require(needs(bundle, true)?).map(|()| self)?);
        }
        let needs = needs_of_all_graphs_on_gpu(bundle)?;
        let reason = if budget.require(needs).is_err() {
            let smallest = budget.smallest(needs) / MIB;
            format!(
                "the budget has no room for CUDA; --memory-budget {smallest}MiB would use {gpu}"
            )
        } else if precision_of(bundle) == Some(Precision::Int8) {
            format!(
                "the model is int8, which {gpu} would leave to the CPU; --precision fp32 uses it"
            )
        } else {
            return Ok(self);
        };
        Ok(Self::skipping_gpu(GpuSkipped::BySettings, reason))
    }

    /// Whether it is `auto` with a GPU that it may give up.
    pub fn may_leave_gpu(&self) -> bool {
        self.gpu.is_some() && self.request == DeviceRequest::Auto
    }

    pub fn device(&self) -> Device {
        self.gpu.as_ref().map_or(Device::Cpu, |gpu| Device::Cuda(gpu.ordinal))
    }

    pub fn warning(&self) -> Option<String> {
        self.skipped.map(|_| gpu_not_used(&self.reason))
    }
}

/// `None` unless the bundle is a text encoder.
pub fn precision_of(bundle: &Bundle) -> Option<Precision> {
    bundle.item_encoder().text_settings().map(|spec| spec.precision)
}

pub fn gpu_not_used(reason: impl std::fmt::Display) -> String {
    format!("the GPU is not used: {reason}")
}
