//! A graph on its devices. The CPU always has it, to run it or to check the GPU that does.

use std::cmp::Reverse;
use std::panic::resume_unwind;
use std::time::Instant;

use parking_lot::Mutex;

use super::batched::{Batched, Indexed, IndexedOutputs, Output};
use super::check::{Checks, GpuCheck, sample};
use super::pooled_session::PooledSession;
use super::stats::EncoderStats;
use crate::runtime::OnFault;
use crate::{Error, GpuFault, GpuQuota, Precision, Result};

/// Of the inputs with which a GPU is first tried.
const TRIAL_LENGTH: usize = 32;
/// With [`Checks::WhileCheap`], a check is followed by a pause of so many times its duration.
const PAUSE_PER_CHECK: u32 = 9;
/// The failures that the CPU tries before it is asked whether there are too many.
const FAILURES_AT_ONCE: usize = 16;

pub struct Runner<G> {
    pub cpu: PooledSession<G>,
    /// The threads of one session meet after every operator, and all wait for any one that has lost
    /// its core. Sessions with a thread each never wait, at the price of a copy of the weights.
    pub more_on_cpu: Vec<PooledSession<G>>,
    gpu: Option<OnGpu<G>>,
}

struct OnGpu<G> {
    pooled: PooledSession<G>,
    quota: GpuQuota,
    check: GpuCheck,
    checks: Checks,
    next_check: Instant,
}

impl<G: Batched> Runner<G> {
    pub fn new(cpu: PooledSession<G>, more_on_cpu: Vec<PooledSession<G>>) -> Self {
        Self { cpu, more_on_cpu, gpu: None }
    }

    /// Moves the graph to the GPU, if `open` succeeds and a full batch there gives the CPU's results.
    pub fn add_gpu(
        &mut self,
        quota: &GpuQuota,
        precision: Precision,
        checks: Checks,
        open: impl Fn() -> Result<PooledSession<G>>,
    ) -> Result<()> {
        let mut try_once = || {
            let (snapshot, quota, next_check) =
                (quota.gpu.snapshot()?, quota.clone(), Instant::now());
            let check = GpuCheck::new(precision);
            let mut gpu = OnGpu { pooled: open()?, quota, check, checks, next_check };
            gpu.try_out(&mut self.cpu)?;
            gpu.quota.gpu.measure_since(snapshot)?;
            Result::<_>::Ok(gpu)
        };
        let mut tried = || {
            quota.fault().map_or(Ok(()), |fault| Err(fault.clone()))?;
            // The kernels that the first try has loaded stay, so a second gets a cap that holds.
            Some(try_once()?).filter(|_| !quota.gpu.is_over_budget()).map_or_else(&mut try_once, Ok)
        };
        match tried() {
            Ok(gpu) => self.gpu = Some(gpu),
            Err(error) => leave_gpu(quota, error)?,
        }
        Ok(())
    }

    pub fn gpu_session(&self) -> Option<&PooledSession<G>> {
        self.gpu.as_ref().map(|gpu| &gpu.pooled)
    }

    /// Limits are those of one session, and counts those of all that do the work.
    pub fn stats(&self) -> EncoderStats {
        let first = self.gpu_session().unwrap_or(&self.cpu).stats;
        self.more_on_cpu.iter().map(|pooled| pooled.stats).fold(first, |sum, pooled| EncoderStats {
            sessions: sum.sessions + 1,
            largest_batch: sum.largest_batch.max(pooled.largest_batch),
            batches: sum.batches + pooled.batches,
            split_batches: sum.split_batches + pooled.split_batches,
            tokens: sum.tokens + pooled.tokens,
            padded_tokens: sum.padded_tokens + pooled.padded_tokens,
            ..sum
        })
    }

    /// From now on, only running out of memory bounds a batch.
    pub fn remove_limit(&mut self) {
        let gpu = self.gpu.iter_mut().map(|gpu| &mut gpu.pooled);
        gpu.chain([&mut self.cpu])
            .chain(&mut self.more_on_cpu)
            .for_each(|of| of.cost.remove_limit());
    }

    /// Puts each input's outcome in its place in `outputs`.
    ///
    /// `progress` hears how many inputs are done after each batch, and cancels by returning false.
    pub fn run(
        &mut self,
        inputs: &[(usize, G::Input)],
        outputs: &mut [Output],
        mut progress: impl FnMut(usize) -> bool,
    ) -> Result<()> {
        let mut inputs = Vec::from_iter(inputs.iter().map(|(at, input)| (*at, input)));
        // Longest first: little is padded, and the first batch's memory serves the later ones.
        inputs.sort_by_key(|(_, input)| Reverse(self.cpu.graph.length(input)));
        let left = &mut |left| progress(inputs.len() - left);
        let done = match self.run_on_gpu(&inputs, left)? {
            Some(done) => done,
            None => self.run_on_cpu(&inputs, left)?,
        };
        done.into_iter().for_each(|(at, output)| outputs[at] = output);
        Ok(())
    }

    /// Gives back the memory of the CPU's batches. A GPU's would only have to be allocated again.
    pub fn shrink(&self) -> Result<()> {
        self.more_on_cpu.iter().chain([&self.cpu]).try_for_each(PooledSession::shrink)
    }

    /// `None` if the CPU is to do it.
    fn run_on_gpu(
        &mut self,
        inputs: &[Indexed<G>],
        left: &mut dyn FnMut(usize) -> bool,
    ) -> Result<Option<IndexedOutputs>> {
        let Some(gpu) = &mut self.gpu else { return Ok(None) };
        let error = match gpu.run(&mut self.cpu, inputs, left) {
            Err(error) if !matches!(error, Error::Canceled) => error,
            outcome => return outcome.map(Some),
        };
        leave_gpu(&gpu.quota, error)?;
        self.gpu = None;
        Ok(None)
    }

    /// Sessions of equal limits form the same batches, whichever is quicker.
    fn run_on_cpu(
        &mut self,
        inputs: &[Indexed<G>],
        left: &mut dyn FnMut(usize) -> bool,
    ) -> Result<IndexedOutputs> {
        let waiting = &Mutex::new(inputs);
        let done = std::thread::scope(|scope| {
            let others = self.more_on_cpu.iter_mut();
            let others = Vec::from_iter(
                others.map(|pooled| scope.spawn(move || pooled.drain(waiting, &mut |_| true))),
            );
            let own = self.cpu.drain(waiting, left);
            let others = others
                .into_iter()
                .map(|pooled| pooled.join().unwrap_or_else(|why| resume_unwind(why)));
            others.chain([own]).collect::<Result<Vec<_>>>()
        })?;
        Ok(done.into_iter().flatten().collect())
    }
}

/// Records the fault, and returns it unless the CPU is to take over.
fn leave_gpu(quota: &GpuQuota, error: Error) -> Result<()> {
    let is_news = quota.fault().is_none();
    let fault = quota.record(quota.gpu.info.fault(error));
    match quota.on_fault {
        OnFault::Fail => return Err(fault.into()),
        OnFault::UseCpu if is_news => tracing::warn!("the CPU takes over: {fault}"),
        OnFault::UseCpu => {}
    }
    Ok(())
}

impl<G: Batched> OnGpu<G> {
    /// A full batch also loads the kernels that large ones use, and leaves
    /// regions in the arena that suit the batches to come.
    fn try_out(&mut self, cpu: &mut PooledSession<G>) -> Result<()> {
        let (graph, stats) = (&self.pooled.graph, self.pooled.stats);
        let length = TRIAL_LENGTH.min(graph.longest());
        let (full, padded) = (graph.dummy_input(length), graph.dummy_input(length.div_ceil(2)));
        let mut inputs = Vec::from_iter((1..self.pooled.batch_size(length)).map(|at| (at, &full)));
        inputs.push((0, &padded));
        let ends =
            Vec::from_iter(inputs.iter().take(1).chain(inputs.iter().skip(1).last()).copied());
        let outcome = self.run_with_sample(cpu, &inputs, &ends, &mut |_| true);
        let EncoderStats { batch_limit_bytes, .. } = self.pooled.stats;
        self.pooled.stats = EncoderStats { batch_limit_bytes, ..stats };
        outcome.map(drop)
    }

    fn run(
        &mut self,
        cpu: &mut PooledSession<G>,
        inputs: &[Indexed<G>],
        left: &mut dyn FnMut(usize) -> bool,
    ) -> Result<IndexedOutputs> {
        self.quota.fault().map_or(Ok(()), |fault| Err(fault.clone()))?;
        let started = Instant::now();
        let is_due = self.checks == Checks::EveryRun || started >= self.next_check;
        let sampled = sample(if is_due { inputs.len() } else { 0 });
        let sampled = Vec::from_iter(sampled.into_iter().map(|at| inputs[at]));
        let done = self.run_with_sample(cpu, inputs, &sampled, left);
        if is_due {
            self.next_check = Instant::now() + started.elapsed() * PAUSE_PER_CHECK;
        }
        done
    }

    /// The CPU computes the sample while the GPU runs.
    fn run_with_sample(
        &mut self,
        cpu: &mut PooledSession<G>,
        inputs: &[Indexed<G>],
        sample: &[Indexed<G>],
        left: &mut dyn FnMut(usize) -> bool,
    ) -> Result<IndexedOutputs> {
        let (done, expected) = std::thread::scope(|scope| {
            let checking = (!sample.is_empty()).then(|| scope.spawn(|| cpu.run(sample)));
            let done = self.pooled.drain(&Mutex::new(inputs), left);
            (done, checking.map(|thread| thread.join().unwrap_or_else(|why| resume_unwind(why))))
        });
        self.check.begin(done?);
        self.compare(expected.transpose()?.unwrap_or_default())?;
        let failed = inputs.iter().filter(|&&(index, _)| self.check.has_failed_on(index));
        for some in Vec::from_iter(failed.copied()).chunks(FAILURES_AT_ONCE) {
            self.compare(cpu.run(some)?)?;
        }
        let (stats, run) = (&mut self.pooled.stats, std::mem::take(&mut self.check.run));
        stats.checked_inputs += run.checked;
        stats.largest_error = stats.largest_error.max(run.largest_error);
        Ok(run.done)
    }

    fn compare(&mut self, on_cpu: IndexedOutputs) -> Result<(), GpuFault> {
        let Self { check, quota, .. } = self;
        let compared = on_cpu.into_iter().try_for_each(|(at, output)| check.compare(at, output));
        let gpu = &quota.gpu.info;
        compared.map_err(|how| GpuFault::Wrong(format!("{gpu} computes wrongly: {how}")))
    }
}
