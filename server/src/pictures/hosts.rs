//! Limits the requests to each host, and leaves one alone that keeps failing.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::Semaphore;
use url::Url;

pub const REQUESTS_PER_HOST: usize = 4;
/// Without this, a host that is down would cost a job one timeout for each of its pictures.
const FAILURES_IN_A_ROW: u32 = 16;
const REST: Duration = Duration::from_secs(60);
const REMEMBERED_HOSTS: usize = 1024;

#[derive(Default)]
pub struct Hosts(Mutex<HashMap<String, Arc<Host>>>);

pub struct Host {
    pub requests: Semaphore,
    /// How many requests in a row it has failed, and when the last one.
    failures: Mutex<(u32, Instant)>,
}

impl Hosts {
    pub fn of(&self, url: &Url) -> Arc<Host> {
        let mut hosts = self.0.lock();
        if hosts.len() >= REMEMBERED_HOSTS {
            hosts.retain(|_, host| Arc::strong_count(host) > 1);
        }
        let new = || {
            let requests = Semaphore::new(REQUESTS_PER_HOST);
            Arc::new(Host { requests, failures: Mutex::new((0, Instant::now())) })
        };
        hosts.entry(url.origin().ascii_serialization()).or_insert_with(new).clone()
    }
}

impl Host {
    pub fn is_resting(&self) -> bool {
        let (count, last) = *self.failures.lock();
        count >= FAILURES_IN_A_ROW && last.elapsed() < REST
    }

    /// Any answer is a success here, unless it says that the host is overloaded.
    pub fn record(&self, has_failed: bool) {
        let mut failures = self.failures.lock();
        *failures = (if has_failed { failures.0.saturating_add(1) } else { 0 }, Instant::now());
    }
}
