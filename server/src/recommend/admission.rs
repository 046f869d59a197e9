//! Admits requests while they can be answered soon, and sheds the rest at once.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::query::USUAL_ROW_SETS;
use super::search_threads::SearchThreads;
use crate::budget::PARALLEL_USER_EMBEDDINGS;
use crate::error::{ApiError, ErrorCode, api_bail};
use crate::store::RowSet;

/// For each search that can run at once, the requests that may be under way.
const ADMITTED_EACH: usize = 128;
/// A request that has waited so long gives up, if more than this many are under way for each search.
const LONGEST_WAIT: Duration = Duration::from_secs(1);
const OVERLOAD_EACH: usize = 32;

/// Each search thread has a short queue, so that it never waits for the async runtime to wake.
const QUEUED_EACH: usize = 4;
/// The requests that may have stepped aside. Each still holds a connection and some memory.
const MOST_ASIDE: usize = 32;
/// Those of a search with an ordinary filter.
const ROW_SETS_EACH: u64 = USUAL_ROW_SETS as u64 + 2;

pub struct AdmissionControl {
    parallel: usize,
    /// For the row sets of all running searches.
    row_set_bytes: u64,
    threads: SearchThreads,
    admitted: Arc<Semaphore>,
    aside: Semaphore,
    searches: Arc<Semaphore>,
    user_embeddings: Arc<Semaphore>,
}

impl AdmissionControl {
    pub fn new(parallel_searches: usize, request_bytes: u64) -> Result<Self> {
        let of = |permits| Arc::new(Semaphore::new(permits));
        Ok(Self {
            parallel: parallel_searches,
            row_set_bytes: request_bytes / 4 * 3,
            threads: SearchThreads::new(parallel_searches)?,
            admitted: of(parallel_searches * ADMITTED_EACH),
            aside: Semaphore::new(MOST_ASIDE),
            searches: of(parallel_searches * QUEUED_EACH),
            user_embeddings: of(PARALLEL_USER_EMBEDDINGS),
        })
    }

    /// To be held until the request is answered.
    pub fn admit(&self) -> Result<OwnedSemaphorePermit, ApiError> {
        self.admitted.clone().try_acquire_owned().map_err(|_| too_many())
    }

    /// For a long wait. The request leaves its place to others, and is admitted anew afterwards.
    pub async fn step_aside(
        &self,
        permit: OwnedSemaphorePermit,
        wait: impl Future<Output = Result<()>>,
    ) -> Result<OwnedSemaphorePermit> {
        drop(permit);
        let _aside = self.aside.try_acquire().map_err(|_| too_many())?;
        wait.await?;
        Ok(self.admit()?)
    }

    /// How many are, and how many may be.
    pub fn admitted(&self) -> (usize, usize) {
        let most = self.parallel * ADMITTED_EACH;
        (most - self.admitted.available_permits(), most)
    }

    /// A search of so many `rows`. Where the row sets of one on each thread would not fit, it waits
    /// for its turn rather than be refused the memory.
    pub async fn search<T: Send + 'static>(
        &self,
        rows: u32,
        work: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let fitting = (self.row_set_bytes / (ROW_SETS_EACH * RowSet::bytes_for(rows))) as usize;
        let places = match fitting.max(1) {
            at_once if at_once < self.parallel => self.parallel * QUEUED_EACH / (at_once + 1) + 1,
            _ => 1,
        };
        let permit = self.wait_for(&self.searches, places as u32).await?;
        let search = move || {
            let _permit = permit;
            work()
        };
        self.threads.run(search).await?
    }

    pub async fn at_user_tower(&self) -> Result<OwnedSemaphorePermit> {
        self.wait_for(&self.user_embeddings, 1).await
    }

    async fn wait_for(&self, permits: &Arc<Semaphore>, count: u32) -> Result<OwnedSemaphorePermit> {
        let mut waiting = pin!(permits.clone().acquire_many_owned(count));
        loop {
            if let Ok(permit) = tokio::time::timeout(LONGEST_WAIT, &mut waiting).await {
                return Ok(permit?);
            }
            if self.admitted.available_permits() < self.parallel * (ADMITTED_EACH - OVERLOAD_EACH) {
                api_bail!(
                    Overloaded,
                    "the request waited too long for its turn; try again shortly"
                );
            }
        }
    }
}

fn too_many() -> ApiError {
    ErrorCode::Overloaded.because("too many requests are waiting; try again shortly")
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::AtomicUsize;
    use std::sync::atomic::Ordering::SeqCst;

    use futures_util::{FutureExt, StreamExt};

    use super::*;

    #[tokio::test]
    async fn requests_that_step_aside_hold_no_place_and_are_bounded() {
        let (admission, gate) = (AdmissionControl::new(1, 0).unwrap(), Semaphore::new(0));
        let wait = async || Ok(gate.acquire().await.map(drop)?);
        let step_aside = |_| Box::pin(admission.step_aside(admission.admit().unwrap(), wait()));
        let mut waiting = Vec::from_iter((0..MOST_ASIDE).map(step_aside));
        assert!(waiting.iter_mut().all(|request| request.now_or_never().is_none()));
        assert!(step_aside(0).await.is_err());
        assert_eq!(admission.admitted().0, 0);
        gate.add_permits(1);
        let _permits = futures_util::future::try_join_all(waiting).await.unwrap();
        assert_eq!(admission.admitted().0, MOST_ASIDE);
    }

    #[tokio::test]
    async fn no_more_searches_run_than_there_is_room_for_and_a_panic_fails_only_its_own() {
        static RUNNING: AtomicUsize = AtomicUsize::new(0);
        let admission = AdmissionControl::new(2, 1 << 20).unwrap();
        for _ in 0..3 * QUEUED_EACH {
            assert!(admission.search::<()>(0, || panic!("a fault")).await.is_err());
        }
        let search = |rows| {
            admission.search(rows, || {
                let others = RUNNING.fetch_add(1, SeqCst);
                std::thread::sleep(Duration::from_millis(2));
                RUNNING.fetch_sub(1, SeqCst);
                Ok(others)
            })
        };
        for (rows, at_once) in [(0, 2), (500_000, 1), (u32::MAX, 1)] {
            let all = futures_util::stream::iter([rows; 20]).map(search).buffer_unordered(20);
            assert!(all.all(async |others| others.unwrap() < at_once).await);
        }
    }
}
