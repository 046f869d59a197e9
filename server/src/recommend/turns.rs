//! Admits requests while there is a prospect of answering them soon, and sheds the rest at once.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::budget::PARALLEL_TASTES;
use crate::refusal::{Code, Refusal, refuse};

/// For each search that can run at once, the requests that may be under way.
const ADMITTED_EACH: usize = 128;
/// A request that has waited so long gives up, if more than this many are under way for each search.
const PATIENCE: Duration = Duration::from_secs(1);
const CROWD_EACH: usize = 32;

pub struct Turns {
    parallel: usize,
    admitted: Arc<Semaphore>,
    searches: Arc<Semaphore>,
    tastes: Arc<Semaphore>,
}

impl Turns {
    pub fn new(parallel_searches: usize) -> Self {
        let of = |permits| Arc::new(Semaphore::new(permits));
        Self {
            parallel: parallel_searches,
            admitted: of(parallel_searches * ADMITTED_EACH),
            searches: of(parallel_searches),
            tastes: of(PARALLEL_TASTES),
        }
    }

    /// To be held until the request is answered.
    pub fn admit(&self) -> Result<OwnedSemaphorePermit, Refusal> {
        let admission = self.admitted.clone().try_acquire_owned();
        admission.map_err(|_| {
            Code::Overloaded.because("too many requests are waiting; try again shortly")
        })
    }

    pub async fn at_search(&self) -> Result<OwnedSemaphorePermit> {
        self.wait_for(&self.searches).await
    }

    pub async fn at_user_tower(&self) -> Result<OwnedSemaphorePermit> {
        self.wait_for(&self.tastes).await
    }

    async fn wait_for(&self, turns: &Arc<Semaphore>) -> Result<OwnedSemaphorePermit> {
        let mut waiting = pin!(turns.clone().acquire_owned());
        loop {
            if let Ok(turn) = tokio::time::timeout(PATIENCE, &mut waiting).await {
                return Ok(turn?);
            }
            if self.admitted.available_permits() < self.parallel * (ADMITTED_EACH - CROWD_EACH) {
                refuse!(Overloaded, "the request waited too long for its turn; try again shortly");
            }
        }
    }
}
