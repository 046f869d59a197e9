//! What the operating system says about memory, and what it is asked to do for a process.

use std::path::Path;

use procfs_core::FromRead;
use procfs_core::process::Status;
use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};

/// The container's limit, or else the machine's RAM.
pub fn machine_bytes() -> Option<u64> {
    Some(limit_and_available_bytes()?.0)
}

/// What the page cache can hold beside this process, and beside the machine's others.
pub fn page_cache_bytes() -> Option<u64> {
    let (limit, available) = limit_and_available_bytes()?;
    Some(limit.saturating_sub(held_bytes(std::process::id())?).min(available))
}

fn limit_and_available_bytes() -> Option<(u64, u64)> {
    let mut system = System::new().ok()?;
    system.refresh_memory();
    let own_group = sysinfo::get_current_pid().ok().and_then(|pid| {
        let (only, nothing) = (ProcessesToUpdate::Some(&[pid]), ProcessRefreshKind::nothing());
        system.refresh_processes_specifics(only, false, nothing);
        system.process(pid)?.cgroup_limits()
    });
    let limits = [own_group, system.cgroup_limits()].into_iter().flatten();
    let limit = limits.map(|limits| limits.total_memory).fold(system.total_memory(), u64::min);
    Some((limit, system.available_memory()))
}

/// `RssAnon + RssShmem`: what the kernel cannot reclaim. `None` where there is no `/proc`.
pub fn held_bytes(pid: u32) -> Option<u64> {
    let status = Status::from_file(format!("/proc/{pid}/status")).ok()?;
    Some((status.rssanon? + status.rssshmem?) * 1024)
}

/// Whether files in `folder` live in RAM, where mapping them counts against the budget.
pub fn is_in_memory(folder: &Path) -> bool {
    const TMPFS_MAGIC: u64 = 0x0102_1994;
    let nearest = folder.ancestors().find_map(|folder| rustix::fs::statfs(folder).ok());
    cfg!(target_os = "linux") && nearest.is_some_and(|system| system.f_type as u64 == TMPFS_MAGIC)
}

/// glibc raises its mmap threshold to the largest block ever freed, and from then on keeps such
/// blocks when they are freed. Setting the threshold turns that off. Each further malloc arena
/// also keeps freed memory that no other thread can use, so there are few. Each keeps what a
/// blended search frees, since the next would fault it in again.
#[allow(unsafe_code)]
pub fn return_freed_memory_promptly() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: `mallopt` takes plain numbers and the allocator's own lock.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 256 << 10);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 1 << 20);
        libc::mallopt(libc::M_ARENA_MAX, 4);
    }
}

/// Gives freed pages in the middle of the heap back to the system.
#[allow(unsafe_code)]
pub fn trim_heap() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: `malloc_trim` takes a plain number and the allocator's own lock.
    unsafe {
        libc::malloc_trim(0);
    }
}

/// Puts a thread in the scheduler's idle class. False if that cannot be done.
#[allow(unsafe_code)]
pub fn run_only_when_idle(thread: u32) -> bool {
    #[cfg(target_os = "linux")]
    // SAFETY: the call reads a `sched_param`, which in the kernel is one `int`, and keeps no pointer.
    unsafe {
        libc::syscall(
            libc::SYS_sched_setscheduler,
            thread,
            libc::SCHED_IDLE,
            std::ptr::from_ref(&0i32),
        ) == 0
    }
    #[cfg(not(target_os = "linux"))]
    false
}

/// The numbers of the cores that a thread may run on, or this one for 0. It is empty if they are not known.
#[allow(unsafe_code)]
pub fn cores_of(_thread: u32) -> Vec<usize> {
    #[cfg(target_os = "linux")]
    // SAFETY: zeros are an empty set, the call writes only within it, and every number is in its range.
    unsafe {
        let mut set: libc::cpu_set_t = std::mem::zeroed();
        libc::sched_getaffinity(_thread as libc::pid_t, size_of_val(&set), &raw mut set);
        (0..libc::CPU_SETSIZE as usize).filter(|&core| libc::CPU_ISSET(core, &set)).collect()
    }
    #[cfg(not(target_os = "linux"))]
    Vec::new()
}

/// If the system refuses, the thread runs where it did.
#[allow(unsafe_code)]
pub fn keep_to_cores(_thread: u32, _cores: &[usize]) {
    #[cfg(target_os = "linux")]
    // SAFETY: zeros are an empty set, every number is in its range, and the call keeps no pointer.
    unsafe {
        let mut set: libc::cpu_set_t = std::mem::zeroed();
        _cores.iter().for_each(|core| libc::CPU_SET(core % libc::CPU_SETSIZE as usize, &mut set));
        libc::sched_setaffinity(_thread as libc::pid_t, size_of_val(&set), &raw const set);
    }
}

/// Ends the process without running exit handlers. ONNX Runtime's would free what other threads
/// are still using.
#[allow(unsafe_code)]
pub fn exit_at_once(status: i32) -> ! {
    // SAFETY: `_exit` takes a plain number and does not return.
    unsafe { libc::_exit(status) }
}
