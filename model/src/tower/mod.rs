//! A bundle's ONNX towers and reranker, loaded within a stated number of bytes and shared by threads.

mod graph;
mod input;
mod memory_plan;
mod recipe;

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use parking_lot::Mutex;
use tokenizers::Tokenizer;

use self::graph::{BoundGraph, Widths};
pub(crate) use self::input::{HistoryStep, InputSources, TowerInput};
use self::memory_plan::MemoryPlan;
use self::recipe::Token;
pub(crate) use self::recipe::{attributes, text_of};
use crate::batch::{BatchQueue, Checks, Output, PooledSession, Runner};
use crate::bundle::{GraphSpec, TokenRecipe};
use crate::onnx::GraphFile;
use crate::runtime::SessionSpec;
use crate::text::load_tokenizer;
use crate::{Bundle, EncoderStats, Error, Fields, HostMemory, Limits, Result};

const QUEUED_BYTES_PER_CALL: usize = 1 << 20;

pub struct Towers {
    pub(crate) user: Option<Tower>,
    pub(crate) reranker: Option<Tower>,
    /// It may be far larger than the rest, and is loaded when an item first needs it.
    item: Mutex<Option<Arc<Tower>>>,
    fits_item_graph: bool,
    dim: usize,
    limits: Limits,
    plan: MemoryPlan,
    tokenizers: Mutex<HashMap<String, Tokenizer>>,
}

pub(crate) struct Tower {
    graph: Arc<BoundGraph>,
    runner: Mutex<Runner<BoundGraph>>,
    queue: BatchQueue<Vec<TowerInput>, Result<Vec<Output>, String>>,
}

impl Towers {
    /// An estimate from the files. `load` may find that the graphs take more.
    pub(crate) fn estimate_memory(bundle: &Bundle) -> Result<HostMemory> {
        memory_plan::host_memory(bundle, 0, 0)
    }

    /// Loads the user tower and the reranker, and keeps room for the item graph if there is enough.
    /// `dim` is the width of the items' vectors. Without it, the item graph is loaded to find out.
    pub fn load(bundle: &Bundle, dim: Option<usize>, limits: &Limits) -> Result<Self> {
        match Self::load_parts(bundle, dim, true, limits) {
            Err(Error::TooLittleMemory { .. }) if dim.is_some() => {
                Self::load_parts(bundle, dim, false, limits)
            }
            outcome => outcome,
        }
    }

    fn load_parts(
        bundle: &Bundle,
        dim: Option<usize>,
        with_items: bool,
        limits: &Limits,
    ) -> Result<Self> {
        let (manifest, plan) = (bundle.manifest(), MemoryPlan::for_graphs(bundle, with_items)?);
        let (needed, allowed) = (plan.least_bytes(0).on(limits.gpu.is_some()), limits.host_bytes);
        if needed > allowed {
            return Err(Error::TooLittleMemory { needed, allowed });
        }
        let mut towers = Self {
            user: None,
            reranker: None,
            item: Mutex::default(),
            fits_item_graph: with_items,
            dim: dim.unwrap_or(0),
            limits: limits.clone(),
            plan,
            tokenizers: Mutex::default(),
        };
        if dim.is_none() {
            towers.dim = towers.item(bundle)?.shape().iter().product::<i64>() as usize;
        }
        let (dim, item) = (towers.dim, towers.item.lock().clone());
        if let Some(spec) = manifest.user_graph() {
            let user = towers.open(bundle, spec, Checks::WhileCheap, 0, item.as_deref())?;
            let fits = matches!(user.shape(), [width] | [_, width] if *width == dim as i64);
            user.require_shape(fits, &format!("[B, {dim}] or [B, queries, {dim}]"))?;
            towers.user = Some(user);
        }
        if let Some(spec) = &manifest.reranker {
            let state = towers.user.as_ref().map_or(0, Tower::state_width);
            let reranker = towers.open(bundle, spec, Checks::WhileCheap, state, item.as_deref())?;
            reranker.require_shape(matches!(reranker.shape(), [] | [1]), "[B]")?;
            towers.reranker = Some(reranker);
        }
        Ok(towers)
    }

    /// The width of the items' vectors, without a bias.
    pub fn dim(&self) -> usize {
        self.dim
    }

    /// For each graph that is loaded, by the name of its table in `bundle.toml`.
    pub(crate) fn stats(&self) -> Vec<(&'static str, EncoderStats)> {
        let item = self.item.lock().clone();
        let parts = [
            ("item", item.as_deref()),
            ("user", self.user.as_ref()),
            ("ranker", self.reranker.as_ref()),
        ];
        parts
            .into_iter()
            .filter_map(|(name, tower)| Some((name, tower?.runner.lock().stats())))
            .collect()
    }

    /// The estimate, corrected by what the loaded graphs took for their longest inputs.
    pub(crate) fn measured_memory(&self, bundle: &Bundle) -> Result<HostMemory> {
        let longest = |tower: &Tower| tower.runner.lock().cpu.stats.longest_input_bytes;
        let scoring = self.user.iter().chain(&self.reranker).map(longest).max().unwrap_or(0);
        let item = self.item.lock().clone().map_or(0, |tower| longest(&tower));
        memory_plan::host_memory(bundle, scoring, scoring.max(item))
    }

    /// The item graph, loaded on first use. `bundle` may be any copy of the one that was loaded.
    pub(crate) fn item(&self, bundle: &Bundle) -> Result<Arc<Tower>> {
        let spec = bundle.manifest().item_graph();
        let spec = spec.ok_or_else(|| Error::invalid(bundle.folder(), "it has no item graph"))?;
        if !self.fits_item_graph {
            let needed = self.measured_memory(bundle)?.all_graphs.on(self.limits.gpu.is_some());
            let allowed = self.limits.host_bytes;
            return Err(Error::TooLittleMemory { needed: needed.max(allowed + 1), allowed });
        }
        let mut loaded = self.item.lock();
        if let Some(tower) = &*loaded {
            return Ok(tower.clone());
        }
        let (tower, dim) = (self.open(bundle, spec, Checks::EveryRun, 0, None)?, self.dim as i64);
        let fits = matches!(tower.shape(), &[width] if dim == 0 || width == dim);
        tower
            .require_shape(fits, &if dim == 0 { "[B, D]".into() } else { format!("[B, {dim}]") })?;
        Ok(loaded.insert(Arc::new(tower)).clone())
    }

    /// Threads take turns, which bounds the memory that tokenizing takes.
    pub(crate) fn tokens(
        &self,
        recipe: Option<&TokenRecipe>,
        items: impl Iterator<Item = Result<Fields>>,
    ) -> Result<Vec<Token>> {
        let Some(recipe) = recipe else { return Ok(Vec::new()) };
        recipe.apply(&self.tokenizers.lock()[&recipe.tokenizer], items)
    }

    fn open(
        &self,
        bundle: &Bundle,
        spec: &GraphSpec,
        checks: Checks,
        state: usize,
        item: Option<&Tower>,
    ) -> Result<Tower> {
        for recipe in spec.recipes() {
            if let Entry::Vacant(slot) = self.tokenizers.lock().entry(recipe.tokenizer.clone()) {
                slot.insert(load_tokenizer(&bundle.folder().join(&recipe.tokenizer))?);
            }
        }
        let widths = Widths { dim: self.dim, state };
        let mut others = item.into_iter().chain(&self.user).chain(&self.reranker);
        let shared = others.find(|tower| tower.spec().graph == spec.graph);
        let on_cpu = self.plan.on_cpu(bundle, &spec.graph, &self.limits);
        let file = GraphFile::read(&on_cpu.graph)?;
        let bind = |session: &mut _| BoundGraph::bind(bundle, spec, &file, widths, session);
        let pooled =
            |shared: Option<&PooledSession<BoundGraph>>, session: &SessionSpec| match shared {
                Some(pooled) => PooledSession::within(pooled.session.clone(), bind),
                None => PooledSession::open(session, bind),
            };

        let shared = shared.map(|tower| tower.runner.lock());
        let cpu = pooled(shared.as_ref().map(|runner| &runner.cpu), &on_cpu);
        let cpu = cpu.map_err(|error| self.plan.for_whole(error, &self.limits))?;
        let (graph, mut runner) = (cpu.graph.clone(), Runner::new(cpu, Vec::new()));
        if let Some(quota) = &self.limits.gpu {
            let shared = shared.as_ref().and_then(|runner| runner.gpu_session());
            let open = || pooled(shared, &self.plan.on_gpu(&on_cpu, quota));
            runner.add_gpu(quota, file.precision, checks, open)?;
        }
        Ok(Tower { graph, runner: Mutex::new(runner), queue: BatchQueue::new() })
    }
}

impl Tower {
    pub fn spec(&self) -> &GraphSpec {
        &self.graph.spec
    }

    pub fn state_width(&self) -> usize {
        self.graph.shapes.get(1).map_or(0, |shape| shape.iter().product::<i64>() as usize)
    }

    /// How many inputs without a history one caller should queue at once.
    pub fn inputs_per_call(&self) -> usize {
        (QUEUED_BYTES_PER_CALL / self.input_bytes(0)).max(1)
    }

    pub fn input_bytes(&self, steps: usize) -> usize {
        self.graph.input_bytes(steps)
    }

    /// Runs the inputs along with those of other threads that are waiting.
    pub fn run(&self, rows: Vec<TowerInput>) -> Result<Vec<Output>> {
        let answer = self.queue.submit(rows, |jobs| {
            let counts = Vec::from_iter(jobs.iter().map(Vec::len));
            let inputs = Vec::from_iter(jobs.into_iter().flatten().enumerate());
            let mut outputs = Vec::from_iter(inputs.iter().map(|_| Ok(Vec::new())));
            let outcome = self.runner.lock().run(&inputs, &mut outputs, |_| true);
            let mut outputs = outputs.into_iter();
            let answer = |count| match &outcome {
                Ok(()) => Ok(outputs.by_ref().take(count).collect()),
                Err(error) => Err(error.to_string()),
            };
            counts.into_iter().map(answer).collect()
        });
        let answer = answer.unwrap_or_else(|| Err("the run was aborted".into()));
        answer.map_err(|detail| Error::invalid(&self.graph.path, detail))
    }

    fn shape(&self) -> &[i64] {
        &self.graph.shapes[0]
    }

    fn require_shape(&self, fits: bool, wanted: &str) -> Result<()> {
        if fits {
            return Ok(());
        }
        let found = String::from_iter(self.shape().iter().map(|length| format!(", {length}")));
        Err(Error::invalid(
            &self.graph.path,
            format!("its output has the wrong width: [B{found}], not {wanted}"),
        ))
    }
}
