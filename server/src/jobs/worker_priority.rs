//! Lowers the worker's priority while the server is busy, but does not let it starve.
//!
//! A thread that is merely nice keeps a core until the scheduler's next tick, which costs a request
//! several milliseconds. One of the idle class leaves at once, but gets nothing of cores that are
//! always busy, and only a privileged process can take it out of that class again.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio::time::sleep;

use super::pinning::Pinned;
use super::threads::{stat_of, threads_of};
use crate::budget::process;
use crate::recommend::SEARCH_THREAD;

const TICK: Duration = Duration::from_millis(250);
/// In one tick.
const REQUESTS_WHEN_BUSY: u32 = 25;
/// A worker is starved if it gets under a twentieth of the time that it asks for in so many ticks.
const TICKS_TO_STARVE: u32 = 12;
const LEAST_SHARE: f64 = 0.05;
/// The unit of times in `/proc`.
const CLOCK_TICK: Duration = Duration::from_millis(10);

/// `requests` is counted up by the server. Returns once the worker is starved.
pub async fn lower_while_busy(worker: u32, requests: &AtomicU32) {
    loop {
        requests.store(0, Relaxed);
        sleep(TICK).await;
        if requests.load(Relaxed) >= REQUESTS_WHEN_BUSY {
            break;
        }
    }
    let time_on_cores = || {
        let stat = stat_of(worker)?;
        Some(CLOCK_TICK * u32::try_from(stat.utime + stat.stime).ok()?)
    };
    let mut pinned = None;
    loop {
        let (before, mut asked) = (time_on_cores().unwrap_or_default(), Duration::ZERO);
        for _ in 0..TICKS_TO_STARVE {
            let wanting = make_idle(worker);
            asked += TICK * wanting;
            if wanting == 0 {
                pinned = None;
            } else if pinned.is_none() {
                pinned = Pinned::threads_named(SEARCH_THREAD);
            }
            sleep(TICK).await;
        }
        let got = time_on_cores().unwrap_or_default().saturating_sub(before);
        if asked >= TICK * TICKS_TO_STARVE && got < asked.mul_f64(LEAST_SHARE) {
            return;
        }
    }
}

/// Moves the worker's threads to the idle class, and returns how many of them want a core. The
/// main thread and those of SQL are spared, since they hold the database's lock while they
/// report progress.
fn make_idle(worker: u32) -> u32 {
    let computing =
        threads_of(worker).filter(|(id, stat)| *id != worker && !stat.comm.starts_with("sqlx"));
    computing.filter(|(id, stat)| process::run_only_when_idle(*id) && stat.state == 'R').count()
        as u32
}
