//! The likes of all users in the order of their times, for replaying a log.

use anyhow::Result;
use bytemuck::{Pod, Zeroable};
use nextup_index::mapped::MappedMut;

use super::histories::{Histories, HistoryEvent, NO_TIME};
use crate::store::now_millis;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Pod, Zeroable)]
#[repr(C)]
pub struct TimedLike {
    pub time: i64,
    pub user: u32,
    /// Its place in the user's history.
    pub at: u32,
    pub row: u32,
    _padding: u32,
}

/// Oldest first. Likes with no time, or one in the future, are left out.
pub fn likes_since(histories: &Histories, since: i64) -> Result<MappedMut<TimedLike>> {
    let span = since.max(NO_TIME + 1)..=now_millis();
    let likes = || {
        histories.users().flat_map(|user| {
            let events = (0..).zip(histories.events(user));
            let events = events.filter(|(_, event)| event.is_liked() && span.contains(&event.time));
            events.map(move |(at, &HistoryEvent { time, row, .. })| TimedLike {
                time,
                user,
                at,
                row,
                _padding: 0,
            })
        })
    };
    let mut timeline = MappedMut::scratch(histories.folder(), likes().count())?;
    timeline.iter_mut().zip(likes()).for_each(|(slot, like)| *slot = like);
    timeline.sort_unstable();
    Ok(timeline)
}

/// The same for about the latest `count` events.
pub fn latest_likes(histories: &Histories, count: usize) -> Result<MappedMut<TimedLike>> {
    let earlier = 1.0 - count as f64 / histories.count() as f64;
    likes_since(histories, histories.time_at(earlier).filter(|_| earlier > 0.0).unwrap_or(NO_TIME))
}
