//! The threads that searches run on, in the order in which they come.
//!
//! They are the blocking pool of a runtime of their own, whose idle threads sleep at once. Rayon's
//! first yield their cores for a while. A job then keeps the core until the scheduler's next tick,
//! and no new search wakes the thread, since it is not asleep.

use std::time::Duration;

use anyhow::{Context, Result};
use tokio::runtime::{Builder, Runtime};
use tokio_util::task::AbortOnDropHandle;

pub const SEARCH_THREAD: &str = "search";
const FOREVER: Duration = Duration::from_secs(u32::MAX as u64);

/// It is empty only while it is dropped.
pub struct SearchThreads(Option<Runtime>);

impl SearchThreads {
    pub fn new(count: usize) -> Result<Self> {
        let mut builder = Builder::new_current_thread();
        builder.max_blocking_threads(count).thread_keep_alive(FOREVER).thread_name(SEARCH_THREAD);
        let runtime = builder.build()?;
        // With one thread, the pool gets by if the system later refuses it more.
        runtime.spawn_blocking(|| ());
        Ok(Self(Some(runtime)))
    }

    /// Work that has not started when this is dropped never does.
    pub async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T> {
        let runtime = self.0.as_ref().context("the server is stopping")?;
        let outcome = AbortOnDropHandle::new(runtime.spawn_blocking(work)).await;
        outcome.ok().context("the search failed")
    }
}

impl Drop for SearchThreads {
    /// A runtime's own drop would block.
    fn drop(&mut self) {
        self.0.take().into_iter().for_each(Runtime::shutdown_background);
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc::channel;

    use futures_util::FutureExt;

    use super::*;

    #[tokio::test]
    async fn work_runs_in_order_unless_its_request_has_gone() {
        let (threads, (open, gate), (done, all_done)) =
            (SearchThreads::new(1).unwrap(), channel(), channel());
        let mut first = Box::pin(threads.run(move || gate.recv().unwrap()));
        assert!((&mut first).now_or_never().is_none());
        let mut later = Vec::from_iter((0..3).map(|number| {
            let done = done.clone();
            Box::pin(threads.run(move || done.send(number).unwrap()))
        }));
        assert!(later.iter_mut().all(|work| work.now_or_never().is_none()));
        drop(later.remove(1));
        open.send(()).unwrap();
        futures_util::future::try_join_all(later).await.unwrap();
        assert_eq!(Vec::from_iter(all_done.try_iter()), [0, 2]);
    }
}
