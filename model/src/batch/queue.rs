//! Joins the work of concurrent callers, with no thread or timer of its own: a caller who finds
//! the queue idle starts at once, and whoever is next takes along all that arrived meanwhile.

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};

use parking_lot::{Condvar, Mutex};

pub struct BatchQueue<Job, Answer> {
    state: Mutex<State<Job, Answer>>,
    changed: Condvar,
}

struct State<Job, Answer> {
    tickets: u64,
    waiting: Vec<(u64, Job)>,
    is_busy: bool,
    answers: HashMap<u64, Option<Answer>>,
}

impl<Job, Answer> BatchQueue<Job, Answer> {
    pub fn new() -> Self {
        let state =
            State { tickets: 0, waiting: Vec::new(), is_busy: false, answers: HashMap::new() };
        Self { state: Mutex::new(state), changed: Condvar::new() }
    }

    /// `work` gives an answer for each job, and may be another caller's. `None` if it panicked.
    pub fn submit(&self, job: Job, work: impl FnOnce(Vec<Job>) -> Vec<Answer>) -> Option<Answer> {
        let mut state = self.state.lock();
        state.tickets += 1;
        let ticket = state.tickets;
        state.waiting.push((ticket, job));
        self.changed
            .wait_while(&mut state, |state| state.is_busy && !state.answers.contains_key(&ticket));
        if !state.answers.contains_key(&ticket) {
            state.is_busy = true;
            let (tickets, jobs): (Vec<_>, Vec<_>) = state.waiting.drain(..).unzip();
            drop(state);
            let outcome = catch_unwind(AssertUnwindSafe(|| work(jobs)));
            let mut answers = outcome.unwrap_or_default().into_iter();
            state = self.state.lock();
            state.answers.extend(tickets.into_iter().map(|ticket| (ticket, answers.next())));
            state.is_busy = false;
            self.changed.notify_all();
        }
        state.answers.remove(&ticket).flatten()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_caller_runs_alone_and_those_who_waited_share_one_run() {
        let (queue, sizes) = (&BatchQueue::new(), &Mutex::new(Vec::new()));
        let work = |jobs: Vec<u32>| {
            sizes.lock().push(jobs.len());
            Vec::from_iter(jobs.iter().map(|job| job * 10))
        };
        std::thread::scope(|scope| {
            let first = queue.submit(1, |jobs| {
                for job in 2..7 {
                    scope.spawn(move || assert_eq!(queue.submit(job, work), Some(job * 10)));
                }
                while queue.state.lock().waiting.len() < 5 {
                    std::thread::yield_now();
                }
                work(jobs)
            });
            assert_eq!(first, Some(10));
        });
        assert_eq!(*sizes.lock(), [1, 5]);

        assert_eq!(queue.submit(7, |_| panic!("a broken run")), None);
        assert_eq!(queue.submit(8, work), Some(80));
    }
}
