//! Shares the process's file descriptors between connections and everything else.

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// For the database, the object store, the worker's pipes and the files being opened.
const RESERVED: u64 = 128;
/// Child processes inherit the limit, and some take time in proportion to it when they start.
const WANTED: u64 = 65_536;

/// The usual soft limit of 1,024 is for programs that call `select`.
pub fn raise_descriptor_limit() {
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let allowed = maximum.unwrap_or(WANTED).min(WANTED);
    if current.is_some_and(|current| current < allowed) {
        // If it is refused, there are only fewer connections.
        _ = setrlimit(Resource::Nofile, Rlimit { current: Some(allowed), maximum });
    }
}

pub fn max_connections() -> u64 {
    let limit = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
    limit - RESERVED.min(limit / 4 * 3)
}
