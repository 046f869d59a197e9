//! Buy again: how often, how lately and how regularly a user came back to each item.

use rustc_hash::FxHashMap;

use super::history::{Interaction, LASTING_DECAY};
use crate::behavior::NO_TIME;

/// Events that are no further apart, in milliseconds, belong to one trip to the shop.
const TRIP_GAP: u64 = 3_600_000;
/// Without times, so many events age an item as much as one trip does.
const EVENTS_IN_A_TRIP: f64 = 10.0;
/// Earlier events only make their items eligible.
pub const REPURCHASE_EVENTS: usize = 20_000;

/// The score of each item that a user has liked.
pub struct Repurchases(FxHashMap<u32, f32>);

/// One item's trips, from the latest back.
#[derive(Default)]
struct Trips {
    strength: f64,
    /// The age of the earliest so far, in trips, and the greatest weight in it.
    earliest: Option<(f64, f64)>,
    /// The times of the latest, and of the earliest so far.
    span: Option<(i64, i64)>,
    gaps: f64,
    squared_gaps: f64,
}

impl Repurchases {
    /// The most that it takes while it is made, with the slack of its tables.
    pub fn bytes_for(events: usize) -> u64 {
        (events.min(REPURCHASE_EVENTS) * 3 * size_of::<(u32, Trips)>()) as u64
    }

    pub fn at(now: i64, latest_first: impl Iterator<Item = Interaction>) -> Self {
        let (mut items, mut age, mut later) = (FxHashMap::<u32, Trips>::default(), 0.0, None);
        for interaction in
            latest_first.filter(|interaction| interaction.weight > 0.0).take(REPURCHASE_EVENTS)
        {
            age += match later.replace(interaction.time) {
                None => 0.0,
                Some(later) if [later, interaction.time].contains(&NO_TIME) => {
                    EVENTS_IN_A_TRIP.recip()
                }
                Some(later) => f64::from(later.abs_diff(interaction.time) > TRIP_GAP),
            };
            items.entry(interaction.row).or_default().add_earlier(age, interaction);
        }
        let score = |trips: &Trips| (trips.strength * (1.0 + trips.dueness(now))) as f32;
        Self(items.iter().map(|(&row, trips)| (row, score(trips))).collect())
    }

    pub fn score(&self, row: u32) -> Option<f32> {
        self.0.get(&row).copied()
    }
}

impl Trips {
    fn add_earlier(&mut self, age: f64, Interaction { weight, time, .. }: Interaction) {
        let counted = self.earliest.filter(|&(at, _)| at == age).map(|(_, weight)| weight);
        // Weights may be quantities, and a dozen at once is not a dozen trips.
        let weight = weight.sqrt().max(counted.unwrap_or(0.0));
        self.strength += (weight - counted.unwrap_or(0.0)) * LASTING_DECAY.powf(age);
        self.earliest = Some((age, weight));
        if counted.is_none() && time != NO_TIME {
            let (_, earliest) = self.span.get_or_insert((time, time));
            if time < *earliest {
                self.gaps += 1.0;
                self.squared_gaps += (earliest.abs_diff(time) as f64).powi(2);
                *earliest = time;
            }
        }
    }

    /// From -1 for a steady habit that was just met, to 1 for one that is due. It is 0 where the
    /// gaps are few or uneven, and fades once the habit seems given up.
    fn dueness(&self, now: i64) -> f64 {
        let Some((latest, earliest)) = self.span.filter(|_| self.gaps > 0.0) else { return 0.0 };
        let usual = latest.abs_diff(earliest) as f64 / self.gaps;
        let spread = (self.squared_gaps / self.gaps / usual.powi(2) - 1.0).max(0.0);
        let regularity = (self.gaps - 1.0) / self.gaps / (1.0 + 4.0 * spread);
        let elapsed = now.saturating_sub(latest).max(0) as f64 / usual;
        regularity * if elapsed < 2.0 { 2.0 * elapsed.min(1.0) - 1.0 } else { 2.0 / elapsed }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const DAY: i64 = 86_400_000;

    /// The scores of rows 0 and 1, from the days on which each was bought.
    fn scores(today: i64, days: [&[i64]; 2]) -> [f32; 2] {
        let of_row = |row: u32| {
            days[row as usize].iter().map(move |day| Interaction {
                row,
                weight: 1.0,
                time: day * DAY,
            })
        };
        let mut events = Vec::from_iter(of_row(0).chain(of_row(1)));
        events.sort_by_key(|interaction| -interaction.time);
        let repurchases = Repurchases::at(today * DAY, events.into_iter());
        [0, 1].map(|row| repurchases.0[&row])
    }

    #[test]
    fn often_beats_once_and_lately_beats_long_ago_and_one_trip_counts_once() {
        assert!(matches!(scores(40, [&[1, 20], &[30]]), [often, once] if often > once));
        assert!(matches!(scores(40, [&[30], &[1]]), [lately, long_ago] if lately > long_ago));
        assert_eq!(scores(40, [&[30, 30, 30], &[30]]), [1.0, 1.0]);
    }

    #[test]
    fn a_steady_habit_leads_when_it_is_due_and_trails_when_it_was_just_met() {
        let days: [&[i64]; 2] = [&[0, 10, 20, 30], &[0, 1, 2, 30]];
        assert!(matches!(scores(40, days), [steady, uneven] if steady > 1.3 * uneven));
        assert!(matches!(scores(30, days), [steady, uneven] if steady < uneven));
    }
}
