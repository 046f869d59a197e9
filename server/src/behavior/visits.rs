//! A visit is a run of one user's events with no long pause. What people open first, from a front
//! page or an advert, differs from what they go on to.

use super::NO_TIME;
use crate::catalog::links::in_one_visit;

/// A user's latest visit.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Visit {
    pub start: i64,
    pub end: i64,
    pub events: u32,
    /// When the visit before it ended.
    pub previous_end: Option<i64>,
}

impl Visit {
    /// `None` if the event has no time.
    pub fn ending_at(time: i64) -> Option<Self> {
        (time != NO_TIME).then_some(Self { start: time, end: time, events: 1, previous_end: None })
    }

    pub fn is_under_way(self, now: i64) -> bool {
        in_one_visit(self.end.min(now), now)
    }

    /// Takes the time of each earlier event, the latest first.
    pub fn look_back(&mut self, time: i64) {
        if self.previous_end.is_some() || time == NO_TIME {
            return;
        }
        if in_one_visit(time, self.start) {
            (self.start, self.events) = (time, self.events + 1);
        } else {
            self.previous_end = Some(time);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_visit_reaches_back_to_the_first_long_pause() {
        let mut visit = Visit::ending_at(100 * 60_000).unwrap();
        for time in [80 * 60_000, NO_TIME, 51 * 60_000, 21 * 60_000, 20 * 60_000] {
            visit.look_back(time);
        }
        assert_eq!((visit.events, visit.previous_end), (3, Some(21 * 60_000)));
        assert_eq!(Visit::ending_at(NO_TIME), None);
    }
}
