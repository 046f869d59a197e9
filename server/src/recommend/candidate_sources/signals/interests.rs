//! A history as queries in one space of vectors.

use nextup_index::kernel::Kernel;

use super::profile::Profile;

/// The greatest similarity is to one of this many of the strongest likes.
const COMPARED_ITEMS: usize = 8;

type Query = Option<Vec<f32>>;

pub struct Interests {
    /// Those of the strongest likes, the lead's first.
    items: Vec<Query>,
    recent: Query,
    lasting: Query,
}

impl Interests {
    pub fn new(
        profile: &Profile,
        of_row: impl Fn(u32) -> Query,
        [recent, lasting]: [Query; 2],
    ) -> Self {
        let strongest = profile.recent.iter().take(COMPARED_ITEMS);
        Self { items: strongest.map(|like| of_row(like.row)).collect(), recent, lasting }
    }

    /// To the lead, the runner-up, the recent and the lasting interest, and the greatest to any
    /// of the strongest likes.
    pub fn similarities(&self, vector: &[f32]) -> [f32; 5] {
        let kernel = Kernel::best();
        let score = |query: &Query| query.as_ref().map_or(0.0, |query| kernel.dot(query, vector));
        let mut items = self.items.iter().map(score);
        let lead = items.next().unwrap_or(0.0);
        let runner_up = items.next().unwrap_or(lead);
        let greatest = items.fold(lead.max(runner_up), f32::max);
        [lead, runner_up, score(&self.recent), score(&self.lasting), greatest]
    }
}
