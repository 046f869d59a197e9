//! A GPU: whether ONNX Runtime can use it, and what this process holds on it.

use std::collections::HashMap;
use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};

use bytesize::{ByteSize, GIB, MIB};
use nvml_wrapper::Nvml;
use nvml_wrapper::enums::device::UsedGpuMemory;
use parking_lot::Mutex;

use super::cuda::{Context, CudaDevice};
use super::install::Wheel;
use super::library::{environment, own_library};
use super::provider::cuda_provider;
use crate::{Error, GpuFault};

/// CUDA 13, which the pinned wheel is built for, in the driver's notation.
const WHEEL_CUDA_VERSION: i32 = 13_000;
/// Kernels and library workspaces come when they are first used, after a session was measured.
const LEAST_MARGIN_BYTES: u64 = 64 * MIB;
const MARGINS_PER_BUDGET: u64 = 20;
/// Without NVML, a new context cannot be told from what others hold. It is taken as no more.
const LARGEST_CONTEXT_BYTES: u64 = GIB;

/// It may be missing or refuse to answer, as it does in a container on a MIG slice.
static NVML: LazyLock<Option<Nvml>> = LazyLock::new(|| Nvml::init().ok());
static WAS_OPENED: AtomicBool = AtomicBool::new(false);

/// A GPU that has been found. Nothing has been installed or allocated for it.
#[derive(Clone)]
pub struct GpuInfo {
    pub ordinal: u32,
    name: String,
    device: CudaDevice,
}

impl GpuInfo {
    /// Refuses a card or a driver that the wheel is known not to run on. A library that the user
    /// names is not checked here: its first run shows whether it works.
    pub fn find(ordinal: u32) -> Result<Self, GpuFault> {
        let device = CudaDevice::find(ordinal)?;
        let name = in_nvml(&device).and_then(|card| card.name().ok());
        let info = Self { ordinal, name: name.unwrap_or_else(|| format!("GPU {ordinal}")), device };
        let CudaDevice { driver_version, capability, .. } = info.device;
        match wheel_lacks(driver_version, capability).filter(|_| own_library().is_none()) {
            Some(lack) => Err(GpuFault::Failing(format!(
                "{info} is not supported: ONNX Runtime's wheel {lack}. To use it, set \
                 ORT_DYLIB_PATH to a build for it"
            ))),
            None => Ok(info),
        }
    }

    /// Installs and loads the runtime's GPU build. A process has one build, whichever comes first.
    pub fn load_runtime(&self) -> Result<(), GpuFault> {
        environment(Wheel::Gpu).map(drop).map_err(|error| self.fault(error))
    }

    /// Turns the error of a run on this GPU into a fault of the GPU.
    pub(crate) fn fault(&self, error: Error) -> GpuFault {
        match error {
            Error::Gpu(fault) => fault,
            Error::OutOfMemory(cause) => {
                GpuFault::Full(format!("{self} is out of memory: {cause}"))
            }
            other if other.to_string().contains("no kernel image") => GpuFault::Failing(format!(
                "{self} is not supported: this ONNX Runtime has no kernel image for it"
            )),
            other => GpuFault::Failing(format!("{self} fails: {other}")),
        }
    }
}

/// The wheel has machine code for compute capabilities 7.5 to 9.0 and 12, and none to compile.
fn wheel_lacks(driver_version: i32, capability: [i32; 2]) -> Option<&'static str> {
    if !(([7, 5]..[10, 0]).contains(&capability) || capability[0] == 12) {
        Some("has code for compute capabilities 7.5 to 9.0 and 12")
    } else if driver_version < WHEEL_CUDA_VERSION {
        Some("needs a driver for CUDA 13")
    } else {
        None
    }
}

fn in_nvml(device: &CudaDevice) -> Option<nvml_wrapper::Device<'static>> {
    NVML.as_ref()?.device_by_pci_bus_id(device.bus_id.as_str()).ok()
}

impl fmt::Display for GpuInfo {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let CudaDevice { driver_version: cuda, capability: [major, minor], .. } = self.device;
        let (name, cuda) = (&self.name, format!("{}.{}", cuda / 1000, cuda % 1000 / 10));
        write!(formatter, "{name} (compute capability {major}.{minor}, driver for CUDA {cuda})")
    }
}

/// A GPU in use. A process opens it once, so its context is charged once for all graphs.
pub struct Gpu {
    pub info: GpuInfo,
    context: Context,
    budget: u64,
    /// Where the budget came from, for a message.
    budget_origin: String,
    ledger: Mutex<MemoryLedger>,
}

#[derive(Default)]
struct MemoryLedger {
    /// What no arena counts: the context, kernels and library handles.
    overhead: u64,
    arenas: HashMap<u64, Arena>,
    arenas_made: u64,
    peak: u64,
}

#[derive(Clone, Copy)]
struct Arena {
    cap: u64,
    held: u64,
}

/// The state before something that may change the overhead.
pub(crate) struct MemorySnapshot {
    free: u64,
    held: u64,
}

impl MemoryLedger {
    fn in_arenas(&self) -> u64 {
        self.arenas.values().map(|arena| arena.held).sum()
    }

    fn held(&mut self) -> u64 {
        let held = self.overhead + self.in_arenas();
        self.peak = self.peak.max(held);
        held
    }
}

impl Gpu {
    /// Installs the runtime if need be. The budget is by default half of what is free. If it
    /// `is_shared` with another process, this one has half of it.
    pub fn open(
        info: GpuInfo,
        budget: Option<u64>,
        is_shared: bool,
    ) -> Result<Arc<Self>, GpuFault> {
        WAS_OPENED.store(true, Ordering::Relaxed);
        let free_by_nvml = || Some(in_nvml(&info.device)?.memory_info().ok()?.free);
        let (free_before, context) = (free_by_nvml(), info.device.context()?);
        let (free, total) = context.memory()?;
        let overhead = (process_bytes(&info.device))
            .or_else(|| Some(free_before?.saturating_sub(free_by_nvml()?)))
            .unwrap_or(total.saturating_sub(free).min(LARGEST_CONTEXT_BYTES));
        let free = free + overhead;
        let (budget, budget_origin) = match budget {
            Some(bytes) if bytes <= free => (bytes, "raise --gpu-memory-budget".into()),
            Some(_) => (free, "that is all that is free".into()),
            None => (free / 2, format!("raise --gpu-memory-budget, up to {}", ByteSize(free))),
        };
        let (budget, budget_origin) = match is_shared {
            true => (budget / 2, format!("a server and a job have half each; {budget_origin}")),
            false => (budget, budget_origin),
        };
        let ledger = Mutex::new(MemoryLedger { overhead, ..MemoryLedger::default() });
        let gpu = Self { info, context, budget, budget_origin, ledger };
        if gpu.arena_bytes() == 0 {
            return Err(gpu.too_small(overhead + gpu.margin() + MIB - budget));
        }
        gpu.try_provider().map_err(|error| gpu.info.fault(error))?;
        Ok(Arc::new(gpu))
    }

    fn try_provider(&self) -> crate::Result<()> {
        let builder = ort::session::Session::builder(&environment(Wheel::Gpu)?)?;
        builder.with_execution_providers([cuda_provider(self.info.ordinal, self.arena_bytes())])?;
        Ok(())
    }

    /// Whether this process has NVIDIA's libraries in it, which cannot be unloaded.
    pub fn was_opened() -> bool {
        WAS_OPENED.load(Ordering::Relaxed)
    }

    pub fn budget_bytes(&self) -> u64 {
        self.budget
    }

    /// All that this process holds on the card.
    pub fn held_bytes(&self) -> u64 {
        let (measured, mut ledger) = (process_bytes(&self.info.device), self.ledger.lock());
        ledger.peak = ledger.peak.max(measured.unwrap_or(0));
        measured.unwrap_or(ledger.held())
    }

    pub fn peak_bytes(&self) -> u64 {
        self.held_bytes().max(self.ledger.lock().peak)
    }

    fn margin(&self) -> u64 {
        LEAST_MARGIN_BYTES.max(self.budget / MARGINS_PER_BUDGET)
    }

    /// What all arenas together may take.
    pub(crate) fn arena_bytes(&self) -> u64 {
        self.budget.saturating_sub(self.ledger.lock().overhead + self.margin())
    }

    /// Whether the overhead has outgrown the margin since the arenas got their caps.
    pub(crate) fn is_over_budget(&self) -> bool {
        let ledger = self.ledger.lock();
        ledger.overhead + ledger.arenas.values().map(|arena| arena.cap).sum::<u64>() > self.budget
    }

    pub(crate) fn too_small(&self, missing: u64) -> GpuFault {
        let needed = self.budget + missing + missing.div_ceil(MARGINS_PER_BUDGET - 1);
        GpuFault::Full(format!(
            "the model needs at least {} on {}, but may use {}: {}",
            ByteSize(needed),
            self.info,
            ByteSize(self.budget),
            self.budget_origin
        ))
    }

    /// The cap of an arena that wants this fraction of all arenas' bytes, given those that exist.
    pub(crate) fn cap_for(&self, fraction: f64, replacing: Option<&ArenaEntry>) -> u64 {
        let (arena_bytes, ledger) = (self.arena_bytes(), self.ledger.lock());
        let others = ledger.arenas.iter().filter(|(id, _)| replacing.is_none_or(|r| r.id != **id));
        let left = arena_bytes.saturating_sub(others.map(|(_, arena)| arena.cap).sum());
        left.min((arena_bytes as f64 * fraction) as u64)
    }

    pub(crate) fn add_arena(self: &Arc<Self>, cap: u64) -> ArenaEntry {
        let mut ledger = self.ledger.lock();
        ledger.arenas_made += 1;
        let id = ledger.arenas_made;
        ledger.arenas.insert(id, Arena { cap, held: 0 });
        ArenaEntry { gpu: self.clone(), id, before_release: None }
    }

    pub(crate) fn snapshot(&self) -> Result<MemorySnapshot, GpuFault> {
        Ok(MemorySnapshot { free: self.context.memory()?.0, held: self.ledger.lock().held() })
    }

    /// Sets the overhead to all that the process holds beside its arenas. In a container NVML knows
    /// it by another process id, and then the fall in free memory stands in. That counts other
    /// programs too, so it is taken only around the short steps that change the overhead.
    pub(crate) fn measure_since(&self, snapshot: MemorySnapshot) -> Result<(), GpuFault> {
        let held = match process_bytes(&self.info.device) {
            Some(bytes) => bytes,
            None => (snapshot.held + snapshot.free).saturating_sub(self.context.memory()?.0),
        };
        let mut ledger = self.ledger.lock();
        ledger.overhead = held.saturating_sub(ledger.in_arenas());
        ledger.held();
        Ok(())
    }
}

fn process_bytes(device: &CudaDevice) -> Option<u64> {
    let processes = in_nvml(device)?.running_compute_processes().ok()?;
    match processes.into_iter().find(|process| process.pid == std::process::id())?.used_gpu_memory {
        UsedGpuMemory::Used(bytes) => Some(bytes),
        UsedGpuMemory::Unavailable => None,
    }
}

/// One session's arena in the ledger. It must be dropped after the session.
pub(crate) struct ArenaEntry {
    pub gpu: Arc<Gpu>,
    id: u64,
    before_release: Option<MemorySnapshot>,
}

impl ArenaEntry {
    pub fn holds(&self, bytes: u64) {
        let mut ledger = self.gpu.ledger.lock();
        ledger.arenas.entry(self.id).and_modify(|arena| arena.held = bytes);
        ledger.held();
    }

    /// The session takes its library handles with it, and they leave the overhead. False if the
    /// context is lost, as it is after a kernel's error.
    pub fn prepare_release(&mut self) -> bool {
        self.before_release = self.gpu.snapshot().ok();
        self.before_release.is_some()
    }
}

impl Drop for ArenaEntry {
    fn drop(&mut self) {
        self.gpu.ledger.lock().arenas.remove(&self.id);
        // A card that no longer answers has failed a run too, which is where that is reported.
        _ = self.before_release.take().map(|snapshot| self.gpu.measure_since(snapshot));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_wheel_is_not_fetched_for_a_card_or_a_driver_that_it_cannot_run_on() {
        for capability in [[7, 5], [8, 6], [8, 9], [9, 0], [12, 0], [12, 1]] {
            assert_eq!(wheel_lacks(13_010, capability), None, "{capability:?}");
            assert!(wheel_lacks(12_080, capability).unwrap().contains("driver"));
        }
        for capability in [[6, 1], [7, 0], [10, 0], [11, 0], [13, 0]] {
            assert!(wheel_lacks(13_000, capability).unwrap().contains("capabilities"));
        }
    }
}
