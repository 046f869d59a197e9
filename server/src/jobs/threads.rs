//! What `/proc` says of processes and their threads.

use std::fs;

use procfs_core::FromRead;
use procfs_core::process::Stat;

pub fn stat_of(process: u32) -> Option<Stat> {
    Stat::from_file(format!("/proc/{process}/stat")).ok()
}

/// Each with its id.
pub fn threads_of(process: u32) -> impl Iterator<Item = (u32, Stat)> {
    let threads = fs::read_dir(format!("/proc/{process}/task")).into_iter().flatten().flatten();
    let stats = threads.filter_map(|thread| Stat::from_file(thread.path().join("stat")).ok());
    stats.map(|stat| (stat.pid as u32, stat))
}
