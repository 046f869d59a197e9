//! The one memory number, and every size that follows from it. docs/memory.md explains the split.

mod ledger;
mod peak;
pub mod process;

use std::num::NonZero;

use bytesize::{ByteSize, KIB, MIB};
pub use ledger::{Ledger, Reservation};
pub use peak::PeakMemory;
use serde::Serialize;

use crate::error::{ApiError, ErrorCode};

/// One import, and the light commands that run beside a server. They get a sixteenth if that is more.
const IMPORT_BYTES: u64 = 32 * MIB;
/// What an import takes while it reads, beside the reader of Parquet or xlsx.
const READING_BYTES: u64 = 12 * MIB;
/// A process before it does anything: relocations, stacks, the allocator's slack.
const PROCESS_BYTES: u64 = 8 * MIB;
/// The page caches of the database connections, and the rows on their way through them.
const SQL_BYTES: u64 = 6 * MIB;
/// One page of changes on its way into an overlay, what that has outside its files, and one snapshot.
const OVERLAY_BYTES: u64 = 4 * MIB;
/// What a snapshot may be the last to hold: the sums of trending items, and the index of live ones.
const SNAPSHOT_BYTES: u64 = 1400 * KIB;
/// The working memory of one search.
const SEARCH_BYTES: u64 = 4 * MIB;
const MOST_CHUNK_BYTES: u64 = 256 * MIB;
const LEAST_REQUEST_BYTES: u64 = 12 * MIB;
/// What a request is charged before its body and its answer are.
pub const REQUEST_BYTES: u64 = 24 * KIB;

/// Requests that may be at a user tower at once, each on a thread. They make its batches.
pub const PARALLEL_USER_EMBEDDINGS: usize = 16;

#[derive(Clone, Copy, Debug)]
pub struct Budget {
    pub host_bytes: u64,
    /// By default half of the card's free memory.
    pub gpu_bytes: Option<u64>,
    pub cores: usize,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct ServingShare {
    pub total_bytes: u64,
    pub process_bytes: u64,
    pub sql_bytes: u64,
    pub overlay_bytes: u64,
    pub search_bytes: u64,
    pub request_bytes: u64,
    pub model_bytes: u64,
    pub parallel_searches: usize,
}

/// The model and its chunks are gone before the graph is built, so both get the same bytes.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct JobShare {
    pub total_bytes: u64,
    pub process_bytes: u64,
    pub sql_bytes: u64,
    pub chunk_bytes: u64,
    pub model_bytes: u64,
    pub graph_bytes: u64,
    pub threads: usize,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct BudgetSplit {
    pub budget_bytes: u64,
    pub serving: ServingShare,
    pub job: JobShare,
    pub import_bytes: u64,
}

/// What a model takes in each of the processes that load it.
#[derive(Clone, Copy, Debug, Default)]
pub struct ModelNeeds {
    pub serving_bytes: u64,
    pub job_bytes: u64,
}

impl ModelNeeds {
    /// What a job turns out to need beyond this estimate, serving needs as well.
    pub fn measured(self, job_bytes: u64) -> Self {
        Self {
            serving_bytes: self.serving_bytes + job_bytes.saturating_sub(self.job_bytes),
            job_bytes,
        }
    }
}

impl Budget {
    /// What any worker has for the texts, tokens and vectors of the items that it is encoding.
    pub const LEAST_CHUNK_BYTES: u64 = 4 * MIB;

    pub fn new(host_bytes: Option<u64>, gpu_bytes: Option<u64>) -> Self {
        // If the system does not say, 0 is refused with the advice to pass a budget.
        let host_bytes = host_bytes.unwrap_or_else(|| process::machine_bytes().unwrap_or(0) / 2);
        let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
        Self { host_bytes, gpu_bytes, cores }
    }

    /// Serving and the job may each hold the model, so they get equal shares.
    pub fn split(&self) -> BudgetSplit {
        let import_bytes = IMPORT_BYTES.max(self.host_bytes / 16);
        let total_bytes = self.host_bytes.saturating_sub(import_bytes) / 2;
        let (process_bytes, sql_bytes) = (PROCESS_BYTES, SQL_BYTES);
        let available = total_bytes.saturating_sub(process_bytes + sql_bytes);
        let threads_in = |bytes: u64| ((bytes / SEARCH_BYTES) as usize).clamp(1, self.cores.max(1));

        // Rounding the threads' bytes would let a larger budget leave less for the model.
        let search_bytes =
            (available / 16).clamp(SEARCH_BYTES, self.cores.max(1) as u64 * SEARCH_BYTES);
        let snapshot_bytes = (search_bytes - SEARCH_BYTES) * SNAPSHOT_BYTES / SEARCH_BYTES;
        let overlay_bytes = OVERLAY_BYTES + snapshot_bytes;
        let request_bytes = (available / 7).saturating_sub(snapshot_bytes).max(LEAST_REQUEST_BYTES);
        let serving = ServingShare {
            total_bytes,
            process_bytes,
            sql_bytes,
            overlay_bytes,
            search_bytes,
            request_bytes,
            model_bytes: available.saturating_sub(overlay_bytes + search_bytes + request_bytes),
            parallel_searches: threads_in(search_bytes),
        };
        let chunk_bytes = (available / 32).clamp(Self::LEAST_CHUNK_BYTES, MOST_CHUNK_BYTES);
        let job = JobShare {
            total_bytes,
            process_bytes,
            sql_bytes,
            chunk_bytes,
            model_bytes: available.saturating_sub(chunk_bytes),
            // A tenth is left for the holes that one partition's graph leaves to the next.
            graph_bytes: available / 10 * 9,
            threads: threads_in(available / 2),
        };
        BudgetSplit { budget_bytes: self.host_bytes, serving, job, import_bytes }
    }

    /// What a reader of Parquet or xlsx may hold.
    pub fn reader_bytes(&self) -> u64 {
        self.split().import_bytes - READING_BYTES
    }

    /// The smallest budget, in whole MiB, with room for a model of these needs.
    pub fn smallest(&self, needs: ModelNeeds) -> u64 {
        let (mut too_small, mut enough) = (0, u64::MAX / MIB);
        while enough - too_small > 1 {
            let middle = too_small.midpoint(enough);
            let budget = Self { host_bytes: middle * MIB, ..*self };
            *(if budget.fits(needs) { &mut enough } else { &mut too_small }) = middle;
        }
        enough * MIB
    }

    pub fn require(&self, needs: ModelNeeds) -> Result<(), ApiError> {
        if self.fits(needs) { Ok(()) } else { Err(self.too_small(needs)) }
    }

    pub fn too_small(&self, needs: ModelNeeds) -> ApiError {
        ErrorCode::MemoryBudget.because(format!(
            "a memory budget of {} is too small{}: the smallest that works is --memory-budget {}MiB",
            ByteSize(self.host_bytes),
            if needs.job_bytes > 0 { " for this model" } else { "" },
            self.smallest(needs) / MIB,
        ))
    }

    fn fits(&self, needs: ModelNeeds) -> bool {
        let BudgetSplit { serving, job, .. } = self.split();
        serving.model_bytes >= needs.serving_bytes.max(1)
            && job.model_bytes >= needs.job_bytes
            && job.graph_bytes >= nextup_index::minimum_build_bytes()
    }
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    #[test]
    fn the_smallest_budget_is_exact_and_the_parts_never_exceed_the_whole() {
        let mut rng = StdRng::seed_from_u64(1);
        for _ in 0..500 {
            let mut bytes = |most: u64| rng.random_range(0..most * MIB);
            let needs = ModelNeeds { serving_bytes: bytes(900), job_bytes: bytes(1500) };
            let (spare, cores) = (bytes(300), rng.random_range(1..128));
            let of = |host_bytes| Budget { host_bytes, gpu_bytes: None, cores };
            let smallest = of(0).smallest(needs);
            assert!(of(smallest - MIB).require(needs).is_err());
            assert!(of(smallest).require(needs).is_ok());
            assert!(of(smallest + spare).require(needs).is_ok());

            let BudgetSplit { budget_bytes, serving: s, job: j, import_bytes } =
                of(smallest + spare).split();
            let serving = [s.overlay_bytes, s.search_bytes, s.request_bytes, s.model_bytes];
            let serving = s.process_bytes + s.sql_bytes + serving.iter().sum::<u64>();
            let job =
                j.process_bytes + j.sql_bytes + j.graph_bytes.max(j.model_bytes + j.chunk_bytes);
            assert!(serving + job + import_bytes <= budget_bytes);
            assert!(s.parallel_searches as u64 * SEARCH_BYTES <= s.search_bytes);
        }
    }
}
