//! A session whose arenas cannot outgrow their caps.

use std::path::{Path, PathBuf};

use ort::ep::{ArenaExtendStrategy, CUDA, ExecutionProviderDispatch};
use ort::session::{RunOptions, Session};

use super::arena;
use super::cuda::Gpu;
use super::install::Wheel;
use super::trace::{Operators, operators_in};
use crate::{Device, Error, Limits, Result};

pub struct CappedSession {
    pub session: Session,
    graph: PathBuf,
    limits: Limits,
    /// The cap of the arena on the device that runs the graph.
    cap: u64,
    card: Option<Card>,
}

struct Card {
    gpu: Gpu,
    free_before: u64,
    /// By the process's other sessions.
    held_before: u64,
    budget: u64,
}

pub fn cuda_provider(ordinal: u32, cap: u64) -> ExecutionProviderDispatch {
    CUDA::default()
        .with_device_id(ordinal as i32)
        .with_memory_limit(cap as usize)
        .with_arena_extend_strategy(ArenaExtendStrategy::SameAsRequested)
        .build()
        // Without this, a provider that fails to load leaves the graph on the CPU in silence.
        .error_on_failure()
}

impl CappedSession {
    /// `host_bytes` caps the CPU arena. Below the size of the weights, ONNX Runtime ignores it
    /// without a word. `gpu_bytes` is what the session may add to all that the process holds there.
    pub fn open(graph: &Path, weight_bytes: u64, limits: Limits) -> Result<Self> {
        Self::open_with(graph, weight_bytes, limits, None)
    }

    /// Says which provider ran each operator during `run`.
    pub fn trace(
        graph: &Path,
        weight_bytes: u64,
        limits: Limits,
        run: impl FnOnce(&mut Session) -> Result<()>,
    ) -> Result<Operators> {
        let folder = tempfile::tempdir().map_err(Error::io(&std::env::temp_dir()))?;
        let mut traced =
            Self::open_with(graph, weight_bytes, limits, Some(&folder.path().join("run")))?;
        run(&mut traced.session)?;
        operators_in(traced.session.end_profiling()?.as_ref())
    }

    fn open_with(
        graph: &Path,
        weight_bytes: u64,
        limits: Limits,
        profile: Option<&Path>,
    ) -> Result<Self> {
        let card = match limits.device {
            Device::Cpu => None,
            Device::Cuda(ordinal) => {
                let gpu = Gpu::open(ordinal)?;
                let free_before = gpu.free_bytes()?;
                let budget = limits.gpu_bytes.unwrap_or(free_before / 2).min(free_before);
                if budget <= weight_bytes {
                    return Err(Error::TooLittleGpuMemory {
                        needed: weight_bytes,
                        allowed: budget,
                    });
                }
                let held_before = gpu.held_bytes(free_before)?;
                Some(Card { gpu, free_before, held_before, budget })
            }
        };
        let cap = card.as_ref().map_or(limits.host_bytes, |card| card.budget);
        let session = create(graph, limits, cap, profile)?;
        Ok(Self { session, graph: graph.to_owned(), limits, cap, card })
    }

    /// On CUDA, takes what the arena does not count (context, kernels, library handles) off its
    /// cap. Call it after a first run, since most of that is allocated only then.
    pub fn settle(mut self) -> Result<Self> {
        let Some(card) = &self.card else { return Ok(self) };
        let in_arena = self.held_bytes()?;
        let outside =
            card.gpu.held_bytes(card.free_before)?.saturating_sub(card.held_before + in_arena);
        if outside + in_arena > card.budget {
            return Err(self.shortfall(outside + in_arena - card.budget));
        }
        self.cap = card.budget - outside;
        // The cap is fixed at creation, and two sessions at once would hold the weights twice.
        drop(self.session);
        self.session = create(&self.graph, self.limits, self.cap, None)?;
        Ok(self)
    }

    pub fn limits(&self) -> Limits {
        self.limits
    }

    pub fn cap(&self) -> u64 {
        self.cap
    }

    pub fn held_bytes(&self) -> Result<u64> {
        arena::held_bytes(&self.session, self.limits.device)
    }

    /// What NVML says that this process holds on the card.
    pub fn gpu_bytes(&self) -> Result<Option<u64>> {
        self.card.as_ref().map(|card| card.gpu.held_bytes(card.free_before)).transpose()
    }

    pub fn gpu_budget_bytes(&self) -> Option<u64> {
        self.card.as_ref().map(|card| card.budget)
    }

    /// The error for a cap that is `missing` bytes too low.
    pub fn shortfall(&self, missing: u64) -> Error {
        match &self.card {
            Some(Card { budget, .. }) => {
                Error::TooLittleGpuMemory { needed: budget + missing, allowed: *budget }
            }
            None => Error::TooLittleMemory { needed: self.cap + missing, allowed: self.cap },
        }
    }

    /// Options for a run after which the arenas give their idle regions back.
    pub fn shrinking_run(&self) -> Result<RunOptions> {
        let arenas = match self.limits.device {
            Device::Cpu => "cpu:0".into(),
            Device::Cuda(ordinal) => format!("cpu:0;gpu:{ordinal}"),
        };
        let mut options = RunOptions::new()?;
        options.set("memory.enable_memory_arena_shrinkage", arenas)?;
        Ok(options)
    }
}

fn create(graph: &Path, limits: Limits, cap: u64, profile: Option<&Path>) -> Result<Session> {
    let wheel = if limits.device == Device::Cpu { Wheel::Cpu } else { Wheel::Gpu };
    let environment = super::environment(wheel)?;
    arena::with_cpu_arena(&environment, limits.host_bytes, || {
        let mut builder = Session::builder(&environment)?
            .with_env_allocators()?
            // Weights inside the arena's regions would keep those from being given back.
            .with_device_allocated_initializers()?
            // Patterns plan one block for each input shape, which nearly doubles the peak.
            .with_memory_pattern(false)?
            .with_intra_threads(limits.threads)?;
        if let Device::Cuda(ordinal) = limits.device {
            builder = builder.with_execution_providers([cuda_provider(ordinal, cap)])?;
        }
        if let Some(prefix) = profile {
            builder = builder.with_profiling(prefix)?;
        }
        builder.commit_from_file(graph).map_err(|error| {
            let detail =
                format!("ONNX Runtime cannot load it; export or download it again. {error}");
            Error::invalid(graph, detail)
        })
    })
}
