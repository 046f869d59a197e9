//! A session whose arenas cannot outgrow their caps.

use std::io::Read;
use std::path::{Path, PathBuf};

use ort::session::builder::SessionBuilder;
use ort::session::{RunOptions, Session};

use super::gpu::ArenaEntry;
use super::install::Wheel;
use super::library::environment;
use super::provider::cuda_provider;
use super::trace::{NodePlacement, placement_in};
use super::{GpuQuota, arena};
use crate::{Device, Error, Result};

#[derive(Clone)]
pub struct SessionSpec {
    pub graph: PathBuf,
    /// Nodes to add to the graph, from [`Builder::into_suffix`](crate::onnx::Builder::into_suffix).
    pub suffix: Vec<u8>,
    /// What the weights take of the arena on the device that runs the graph.
    pub weight_bytes: u64,
    /// Whether a CPU copies matrices into the order that its kernels read fastest.
    pub packs_weights: bool,
    /// Caps the CPU arena. Below the size of the weights, ONNX Runtime ignores it without a word.
    pub host_bytes: u64,
    pub threads: usize,
    pub gpu: Option<GpuQuota>,
}

pub struct CappedSession {
    pub session: Session,
    /// After the session, which is dropped first.
    on_gpu: Option<ArenaEntry>,
    spec: SessionSpec,
    /// The cap of the arena on the device that runs the graph.
    cap: u64,
}

impl SessionSpec {
    pub fn device(&self) -> Device {
        Device::of(self.gpu.as_ref())
    }

    /// The error for a cap of `cap` that is `missing` bytes too low.
    fn shortfall(&self, cap: u64, missing: u64) -> Error {
        match &self.gpu {
            Some(quota) => quota.gpu.too_small((missing as f64 / quota.fraction) as u64).into(),
            None => Error::TooLittleMemory { needed: cap + missing, allowed: cap },
        }
    }
}

impl CappedSession {
    /// `first_run` must run the graph. On a GPU, that brings what no arena counts, and if the budget
    /// then leaves less for the arena, the session is made again with the lower cap.
    pub fn open(
        spec: &SessionSpec,
        first_run: impl Fn(&mut Session) -> Result<()>,
    ) -> Result<Self> {
        let Some(quota) = &spec.gpu else { return Self::create(spec, spec.host_bytes, None) };
        let open = |cap| {
            let snapshot = quota.gpu.snapshot()?;
            let mut opened = Self::create(spec, cap, None)?;
            let ran = first_run(&mut opened.session);
            opened.held_bytes()?;
            quota.gpu.measure_since(snapshot)?;
            ran.map(|()| opened)
        };
        let first = open(quota.gpu.cap_for(quota.fraction, None))?;
        let cap = quota.gpu.cap_for(quota.fraction, first.on_gpu.as_ref());
        if cap >= first.cap {
            return Ok(first);
        }
        // Two sessions at once would hold the weights twice.
        drop(first);
        open(cap)
    }

    /// Says which provider ran each operator during `run`.
    pub fn trace(
        spec: &SessionSpec,
        run: impl FnOnce(&mut Session) -> Result<()>,
    ) -> Result<NodePlacement> {
        let folder = tempfile::tempdir().map_err(Error::io(&std::env::temp_dir()))?;
        let on_gpu = spec.gpu.as_ref().map(|quota| quota.gpu.cap_for(quota.fraction, None));
        let profile = folder.path().join("run");
        let mut traced = Self::create(spec, on_gpu.unwrap_or(spec.host_bytes), Some(&profile))?;
        run(&mut traced.session)?;
        placement_in(traced.session.end_profiling()?.as_ref())
    }

    fn create(spec: &SessionSpec, cap: u64, profile: Option<&Path>) -> Result<Self> {
        if spec.gpu.is_some() && cap <= spec.weight_bytes {
            return Err(spec.shortfall(cap, spec.weight_bytes + 1 - cap));
        }
        let environment = environment(Wheel::Cpu)?;
        let session = arena::with_cpu_arena(&environment, spec.host_bytes, || {
            let mut builder = Session::builder(&environment)?
                .with_env_allocators()?
                // Weights inside the arena's regions would keep those from being given back.
                .with_device_allocated_initializers()?
                // Patterns plan one block for each input shape, which nearly doubles the peak.
                .with_memory_pattern(false)?
                .with_prepacking(spec.packs_weights)?
                .with_intra_threads(spec.threads)?;
            if let Device::Cuda(ordinal) = spec.device() {
                builder = builder.with_execution_providers([cuda_provider(ordinal, cap)])?;
            }
            if let Some(prefix) = profile {
                builder = builder.with_profiling(prefix)?;
            }
            commit(builder, spec)
        })?;
        let on_gpu = spec.gpu.as_ref().map(|quota| quota.gpu.add_arena(cap));
        Ok(Self { session, on_gpu, spec: spec.clone(), cap })
    }

    pub fn spec(&self) -> &SessionSpec {
        &self.spec
    }

    pub fn cap(&self) -> u64 {
        self.cap
    }

    /// What the arena on the device holds. This also brings the GPU's ledger up to date.
    pub fn held_bytes(&self) -> Result<u64> {
        let bytes = arena::held_bytes(&self.session, self.spec.device())?;
        self.on_gpu.iter().for_each(|entry| entry.holds(bytes));
        Ok(bytes)
    }

    /// The error for a cap that is `missing` bytes too low.
    pub fn shortfall(&self, missing: u64) -> Error {
        self.spec.shortfall(self.cap, missing)
    }

    /// Options for a run after which the arenas give their idle regions back.
    pub fn shrinking_run(&self) -> Result<RunOptions> {
        let arenas = match self.spec.device() {
            Device::Cpu => "cpu:0".into(),
            Device::Cuda(ordinal) => format!("cpu:0;gpu:{ordinal}"),
        };
        let mut options = RunOptions::new()?;
        options.set("memory.enable_memory_arena_shrinkage", arenas)?;
        Ok(options)
    }
}

impl Drop for CappedSession {
    fn drop(&mut self) {
        if self.on_gpu.as_mut().is_some_and(|entry| !entry.prepare_release()) {
            // Freeing would fail, and ONNX Runtime would throw in a destructor, which aborts.
            std::mem::forget(self.session.inner());
        }
    }
}

fn commit(mut builder: SessionBuilder, spec: &SessionSpec) -> Result<Session> {
    let SessionSpec { graph, suffix, .. } = spec;
    let committed = if suffix.is_empty() {
        builder.commit_from_file(graph)
    } else {
        let file = std::fs::File::open(graph).map_err(Error::io(graph))?;
        let length = file.metadata().map_err(Error::io(graph))?.len() as usize;
        let mut model = Vec::with_capacity(length + suffix.len());
        file.chain(&suffix[..]).read_to_end(&mut model).map_err(Error::io(graph))?;
        let folder = graph.parent().unwrap_or(graph).to_string_lossy();
        builder
            .with_config_entry("session.model_external_initializers_file_folder_path", folder)?
            .commit_from_memory(&model)
    };
    committed.map_err(|error| match spec.gpu {
        // The CPU has loaded it already, so the file is not at fault.
        Some(_) => error.into(),
        None => Error::invalid(
            graph,
            format!("ONNX Runtime cannot load it; export or download it again. {error}"),
        ),
    })
}
