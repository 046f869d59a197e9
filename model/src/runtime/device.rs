//! Decides between CPU and CUDA, and says why.

use std::fmt;
use std::str::FromStr;

use ort::session::Session;
use serde::{Deserialize, Serialize};

use super::cuda::Gpu;
use super::install::Wheel;
use super::session::cuda_provider;
use crate::{Error, Precision, Result};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum DeviceRequest {
    #[default]
    Auto,
    Cpu,
    Cuda(u32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Device {
    Cpu,
    Cuda(u32),
}

#[derive(Clone, Debug)]
pub struct DeviceChoice {
    pub device: Device,
    pub reason: String,
}

impl DeviceRequest {
    /// A request for CUDA gets CUDA or an error. This may install the runtime.
    pub fn choose(self) -> Result<DeviceChoice> {
        let on_cpu = |reason| Ok(DeviceChoice { device: Device::Cpu, reason });
        match self {
            Self::Cpu => on_cpu("as requested".into()),
            Self::Cuda(ordinal) => try_cuda(ordinal),
            Self::Auto => try_cuda(0).or_else(|error| match error {
                Error::NoCuda(reason) => on_cpu(reason),
                other => on_cpu(other.to_string()),
            }),
        }
    }
}

fn try_cuda(ordinal: u32) -> Result<DeviceChoice> {
    let gpu = Gpu::open(ordinal)?;
    if std::env::var_os("ORT_DYLIB_PATH").is_none() {
        gpu.check_driver_runs_wheel()?;
    }
    Session::builder(&super::environment(Wheel::Gpu)?)?
        .with_execution_providers([cuda_provider(ordinal, gpu.free_bytes()?)])
        .map_err(|error| Error::NoCuda(format!("its ONNX Runtime provider failed: {error}")))?;
    Ok(DeviceChoice { device: Device::Cuda(ordinal), reason: format!("found {}", gpu.name()?) })
}

impl Device {
    /// The precisions that `auto` takes, best first. On CUDA, int8 graphs fall back to the CPU
    /// operator by operator and fp16 graphs can overflow, so neither is taken unasked.
    pub fn precisions(self) -> &'static [Precision] {
        match self {
            Self::Cpu => &[Precision::Int8, Precision::Fp32, Precision::Fp16],
            Self::Cuda(_) => &[Precision::Fp32],
        }
    }
}

impl FromStr for DeviceRequest {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let ordinal = text.strip_prefix("cuda:").and_then(|ordinal| ordinal.parse::<u16>().ok());
        match (text, ordinal) {
            ("auto", _) => Ok(Self::Auto),
            ("cpu", _) => Ok(Self::Cpu),
            ("cuda", _) => Ok(Self::Cuda(0)),
            (_, Some(ordinal)) => Ok(Self::Cuda(ordinal.into())),
            _ => Err("expected auto, cpu, cuda or cuda:N".into()),
        }
    }
}

impl fmt::Display for DeviceRequest {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            Self::Auto => formatter.write_str("auto"),
            Self::Cpu => Device::Cpu.fmt(formatter),
            Self::Cuda(ordinal) => Device::Cuda(ordinal).fmt(formatter),
        }
    }
}

impl fmt::Display for Device {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Cpu => formatter.write_str("cpu"),
            Self::Cuda(ordinal) => write!(formatter, "cuda:{ordinal}"),
        }
    }
}
