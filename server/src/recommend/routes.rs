//! How strongly pairs lead to each row, by each route.

use nextup_index::kernel::prefetch;
use rustc_hash::FxHashMap;

use crate::behavior::CovisitTable;

const ROUTES: usize = 8;
/// The rows that a history of twenty items reaches.
const USUAL_ROWS: usize = 3000;

/// The ways in which pairs lead to a row.
#[derive(Clone, Copy)]
pub enum Route {
    AfterLead,
    BeforeLead,
    RunnerUp,
    Recent,
    Lasting,
    /// From the items whose content is closest to the history's, which helps a rare item.
    Lookalikes,
    /// Two pairs on, by way of the rows that `Recent` or `Lasting` reach best.
    BeyondRecent,
    BeyondLasting,
}

pub type Strengths = [f32; ROUTES];

/// Rows whose pairs are to be followed. One that is on several routes is read once for all.
#[derive(Default)]
pub struct Starts(Vec<(u32, Strengths)>);

impl Starts {
    pub fn add(&mut self, route: Route, row: u32, weight: f32) {
        if weight > 0.0 {
            let at = self.0.iter().position(|&(start, _)| start == row).unwrap_or_else(|| {
                self.0.push((row, [0.0; ROUTES]));
                self.0.len() - 1
            });
            self.0[at].1[route as usize] += weight;
        }
    }
}

pub struct Reached {
    places: FxHashMap<u32, u32>,
    rows: Vec<(u32, Strengths)>,
}

impl Reached {
    /// With the pairs of the lead item, whose two directions are routes of their own.
    pub fn around(lead: u32, pairs: &CovisitTable) -> Self {
        let places = FxHashMap::with_capacity_and_hasher(USUAL_ROWS, Default::default());
        let mut reached = Self { places, rows: Vec::with_capacity(USUAL_ROWS) };
        for pair in pairs.of(lead) {
            let strengths = reached.entry(pair.row);
            strengths[Route::AfterLead as usize] = pair.forward;
            strengths[Route::BeforeLead as usize] = pair.backward;
        }
        reached
    }

    pub fn follow(&mut self, Starts(starts): &Starts, pairs: &CovisitTable) {
        for (at, (row, weights)) in starts.iter().enumerate() {
            if let Some(&(next, _)) = starts.get(at + 1) {
                prefetch(pairs.of(next));
            }
            for pair in pairs.of(*row) {
                let (sums, strength) = (self.entry(pair.row), pair.strength());
                *sums = std::array::from_fn(|route| sums[route] + weights[route] * strength);
            }
        }
    }

    pub fn get(&self, row: u32) -> Option<&Strengths> {
        self.rows.get(*self.places.get(&row)? as usize).map(|(_, strengths)| strengths)
    }

    pub fn iter(&self) -> impl Iterator<Item = &(u32, Strengths)> {
        self.rows.iter()
    }

    #[inline]
    fn entry(&mut self, row: u32) -> &mut Strengths {
        let at = *self.places.entry(row).or_insert_with(|| {
            self.rows.push((row, [0.0; ROUTES]));
            self.rows.len() as u32 - 1
        });
        &mut self.rows[at as usize].1
    }
}
