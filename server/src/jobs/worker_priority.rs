//! Has the worker leave the cores to a busy server, but not for ever.
//!
//! A thread that is merely nice keeps a core until the scheduler's next tick, which costs a request
//! several milliseconds. One of the idle class leaves at once, but gets nothing of cores that are
//! always busy, and only a privileged process can take it out of that class again.

use std::fs;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio::time::sleep;

use crate::budget::process;

const TICK: Duration = Duration::from_millis(250);
/// In a tick.
const REQUESTS_WHEN_BUSY: u32 = 25;
/// A worker is starved if it gets under a twentieth of the time that it asks for in so many ticks.
const TICKS_TO_STARVE: u32 = 12;
const LEAST_SHARE: f64 = 0.05;
/// The unit of times in `/proc`.
const CLOCK_TICK: Duration = Duration::from_millis(10);

/// A line of `/proc`, for a process or a thread.
struct Stat {
    name: String,
    wants_a_core: bool,
    time_on_cores: Duration,
}

/// `requests` is counted up by the server. Returns once the worker is starved.
pub async fn keep_for_requests(worker: u32, requests: &AtomicU32) {
    loop {
        requests.store(0, Relaxed);
        sleep(TICK).await;
        if requests.load(Relaxed) >= REQUESTS_WHEN_BUSY {
            break;
        }
    }
    let time_on_cores = || Stat::read(&format!("/proc/{worker}")).map(|stat| stat.time_on_cores);
    loop {
        let (before, mut asked) = (time_on_cores().unwrap_or_default(), Duration::ZERO);
        for _ in 0..TICKS_TO_STARVE {
            asked += TICK * make_idle(worker);
            sleep(TICK).await;
        }
        let got = time_on_cores().unwrap_or_default().saturating_sub(before);
        if asked >= TICK * TICKS_TO_STARVE && got < asked.mul_f64(LEAST_SHARE) {
            return;
        }
    }
}

/// Returns how many of those threads want a core. The main thread and those of SQL are spared,
/// since they hold the database's lock while they report progress.
fn make_idle(worker: u32) -> u32 {
    let threads = fs::read_dir(format!("/proc/{worker}/task")).into_iter().flatten().flatten();
    let ids = threads.filter_map(|thread| thread.file_name().to_str()?.parse().ok());
    let wants_a_core = |&id: &u32| {
        let stat = Stat::read(&format!("/proc/{worker}/task/{id}"));
        stat.filter(|stat| id != worker && !stat.name.starts_with("sqlx"))
            .is_some_and(|stat| process::run_only_when_idle(id) && stat.wants_a_core)
    };
    ids.filter(wants_a_core).count() as u32
}

impl Stat {
    fn read(folder: &str) -> Option<Self> {
        let line = fs::read_to_string(format!("{folder}/stat")).ok()?;
        let (name, rest) = line.split_once('(')?.1.rsplit_once(") ")?;
        let fields = Vec::from_iter(rest.split(' '));
        let time = |at: usize| Some(CLOCK_TICK * fields.get(at)?.parse().ok()?);
        Some(Self {
            name: name.to_owned(),
            wants_a_core: rest.starts_with('R'),
            time_on_cores: time(11)? + time(12)?,
        })
    }
}
