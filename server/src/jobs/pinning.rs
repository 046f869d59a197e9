//! Gives each search thread a core of its own while a job runs beside them.
//!
//! Linux moves a waiting thread at once only to a core that has nothing to run. So beside a job,
//! however low its priority, two searches would often share a core while the job had the other.
//! Otherwise they are better left free, to get out of the way of other programs.

use super::threads::threads_of;
use crate::budget::process::{cores_of, keep_to_cores};

/// The threads are set free when it is dropped.
pub struct Pinned {
    threads: Vec<u32>,
    cores: Vec<usize>,
}

impl Pinned {
    /// This process's threads of that name. `None` unless there is one for each core, since
    /// processes that took the first few cores would all take the same.
    pub fn threads_named(name: &str) -> Option<Self> {
        let named = threads_of(std::process::id()).filter(|(_, stat)| stat.comm == name);
        let (threads, cores) = (Vec::from_iter(named.map(|(id, _)| id)), cores_of(0));
        (threads.len() == cores.len()).then(|| {
            threads.iter().zip(&cores).for_each(|(&id, &core)| keep_to_cores(id, &[core]));
            Self { threads, cores }
        })
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        self.threads.iter().for_each(|&id| keep_to_cores(id, &self.cores));
    }
}

#[cfg(target_os = "linux")]
#[cfg(test)]
mod tests {
    use std::sync::{RwLock, mpsc};
    use std::thread;

    use super::*;

    #[test]
    fn threads_are_pinned_if_there_is_one_for_each_core_and_then_set_free() {
        let (cores, gate, name) = (cores_of(0), RwLock::new(()), "to-be-pinned");
        thread::scope(|scope| {
            let (_closed, (started, starts)) = (gate.write(), mpsc::channel());
            for _ in &cores {
                assert!(Pinned::threads_named(name).is_none());
                let (started, gate) = (started.clone(), &gate);
                let wait = move || drop((started.send(()), gate.read()));
                thread::Builder::new().name(name.into()).spawn_scoped(scope, wait).unwrap();
                starts.recv().unwrap();
            }
            let pinned = Pinned::threads_named(name).unwrap();
            let threads = pinned.threads.clone();
            assert!(threads.iter().map(|&id| cores_of(id)).eq(cores.chunks(1)));
            drop(pinned);
            assert!(threads.iter().all(|&id| cores_of(id) == cores));
        });
    }
}
