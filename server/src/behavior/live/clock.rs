//! The present, as the events tell it.

use bytemuck::{Pod, Zeroable};

use crate::catalog::links::{HOUR, MOST_LIKES};

const WITNESSES: usize = 31;
/// A time that is further ahead than this, in milliseconds, is believed only once so many in a row
/// are. That is more than one user adds in an hour.
const FAR_AHEAD: i64 = 6 * HOUR;
const WITNESSES_FAR_AHEAD: u64 = MOST_LIKES as u64 + 1;

/// The median time of the latest events to arrive. A few wrong clocks cannot move it, and it never
/// goes back.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Clock {
    now: i64,
    events: u64,
    far_ahead_in_a_row: u64,
    times: [i64; WITNESSES],
}

impl Clock {
    pub fn now(&self) -> i64 {
        self.now
    }

    /// Returns the time that the event counts as having, which is never ahead of the clock.
    pub fn observe(&mut self, time: i64) -> i64 {
        let is_far_ahead = self.events >= WITNESSES as u64 && time > self.now + FAR_AHEAD;
        // An event from long ago says nothing about whether time has leapt.
        if time.abs_diff(self.now) <= FAR_AHEAD as u64 {
            self.far_ahead_in_a_row = 0;
        }
        self.far_ahead_in_a_row += u64::from(is_far_ahead);
        if is_far_ahead && self.far_ahead_in_a_row < WITNESSES_FAR_AHEAD {
            return self.now;
        }
        self.times[(self.events % WITNESSES as u64) as usize] = time;
        self.events += 1;
        let (mut times, count) = (self.times, self.events.min(WITNESSES as u64) as usize);
        let median = *times[..count].select_nth_unstable((count - 1) / 2).1;
        self.now = if count < WITNESSES { median } else { median.max(self.now) };
        time.min(self.now)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_follows_the_traffic_and_neither_a_few_early_events_nor_many_late_ones() {
        let mut clock = Clock::zeroed();
        clock.observe(9_000_000);
        (0..=100).for_each(|time| _ = clock.observe(time));
        assert_eq!(clock.now(), 85);
        (0..10).for_each(|_| assert!(clock.observe(9_000_000) <= 100));
        let before = clock.now();
        (0..100).for_each(|_| assert_eq!(clock.observe(-5), -5));
        assert_eq!(clock.now(), before);
        (0..16).for_each(|_| _ = clock.observe(5000));
        assert_eq!(clock.now(), 5000);
    }

    #[test]
    fn all_that_one_user_adds_cannot_take_it_years_ahead_but_the_whole_traffic_can() {
        let (mut clock, later) = (Clock::zeroed(), 100_000 * HOUR);
        let mut observe = |count, time| (0..count).map(|_| clock.observe(time)).max();
        for _ in 0..3 {
            assert_eq!((observe(WITNESSES, 7), observe(MOST_LIKES, later)), (Some(7), Some(7)));
        }
        observe(1, -later);
        assert_eq!(observe(WITNESSES, later), Some(later));
    }
}
