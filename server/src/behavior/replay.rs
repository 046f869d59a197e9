//! Gives the live state a stored like, as the event log would have.

use anyhow::Result;

use super::histories::Histories;
use super::live::{Live, LiveEvent, Trend};
use super::timeline::TimedLike;
use crate::catalog::links::{HOUR, MOST_LIKES, MOST_REPEATS, in_one_visit, paired};
use crate::store::Scratch;

/// The live state is built from so many of a log's latest events.
pub const REPLAYED_EVENTS: usize = 500_000;

impl Live {
    /// The state of a generation that ends with these likes.
    pub fn after(histories: &Histories, likes: &[TimedLike], trend: Trend) -> Result<Self> {
        let scratch = Scratch::new(histories.folder(), 0);
        let mut live = Self::new(&scratch, Trend::new(None, None), None)?;
        likes.iter().try_for_each(|like| live.replay(histories, like))?;
        live.start_generation(trend)?;
        Ok(live)
    }

    pub fn replay(&mut self, histories: &Histories, like: &TimedLike) -> Result<()> {
        let history = histories.events(like.user);
        let own = history[like.at as usize];
        let before = || history[..like.at as usize].iter().rev().filter(|other| other.is_liked());
        let within_hour =
            before().take_while(|other| other.time > own.time - HOUR).take(MOST_LIKES);
        let repeats = within_hour.clone().filter(|other| other.row == own.row).count();
        if repeats < MOST_REPEATS && within_hour.count() < MOST_LIKES {
            let mut earlier =
                paired(own.row, own.basket != 0, before().map(|other| (other.row, other)))
                    .peekable();
            let is_onward = earlier.peek().is_some_and(|last| in_one_visit(last.time, own.time));
            let earlier = earlier.map(|other| {
                (Ok(other.row), other.weight, own.basket != 0 && other.basket == own.basket)
            });
            self.add(&LiveEvent {
                item: Ok(own.row),
                weight: own.weight,
                time: Some(own.time),
                is_repeat: repeats > 0,
                is_onward,
                earlier: earlier.collect(),
            })?;
        }
        Ok(())
    }
}
