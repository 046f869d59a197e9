//! How hard a search tries, and whether it walks the graph or scans the rows.

use crate::scan::Sieve;
use crate::walk::{Limits, Margin};

/// Rows that a scan scores in the time that a walk, jumping about in memory, scores one.
const WALK_COST: f64 = 3.0;
/// Rows that a walk scores for each slot of its beam, at least.
const VISITS_PER_EF: f64 = 8.0;
/// Bounds the working memory of a walk to 3 MiB, beside one bit a row.
const MAX_VISITS: usize = 120_000;
/// A margin is counted from the last of so many results, at most.
const PAGE: usize = 10;
/// With a margin, the hardest queries get so many times the work of the beam alone.
const MOST_STEPS_PER_EF: usize = 3;
/// Sketches rank near rows only roughly, so no margin narrows a beam further.
const NARROWEST_BEAM: usize = 32;
/// A rough scan reads the codes of so many rows for each that is wanted, and of at least the
/// next number, and one row in the number after.
const SIFTED_PER_RESULT: usize = 12;
const FEWEST_SIFTED: usize = 1200;
const FINEST_SIEVE: usize = 40;
/// Signs save little unless they leave no more than one row in so many.
const COARSEST_SIEVE: usize = 6;
/// Fewer rows are scanned as quickly without their signs.
pub const FEWEST_TO_SIFT: usize = 8000;

/// How far the walks over one index must go, as [`crate::Index::tune`] finds it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Beam {
    /// The width of a beam that is enough by itself.
    pub ef: usize,
    /// With it, a walk ends once no node is left that scores within this of the tenth result, for
    /// a query of length 1.
    pub margin: Option<f32>,
    /// Whether the signs of these vectors tell well enough which are near a query.
    pub sifts: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Effort {
    /// Scan every row.
    Exact,
    /// Walk the graph, unless a scan would be as quick.
    Auto(Beam),
    /// The same for candidates that are ranked again. It is quicker, misses a few of the later
    /// rows, and gives scores that are only nearly right.
    ///
    /// It searches for only `sought` rows. If more are asked for and it walks, the best of the other
    /// rows that it has come across follow them, at little cost and with many missing.
    Rough { beam: Beam, sought: usize },
    /// Walk the graph whatever it costs, for measuring the graph itself.
    Graph(Beam),
}

impl Beam {
    pub const fn of_width(ef: usize) -> Self {
        Self { ef, margin: None, sifts: false }
    }

    /// For the best `k` rows, with a width of at least `least`, and that widened by a factor.
    fn limits(self, k: usize, least: usize, query_length: f32, factor: f64) -> Limits {
        let widened = |ef: usize| (ef as f64 * factor) as usize;
        let Some(margin) = self.margin else { return Limits::of_beam(widened(self.ef.max(least))) };
        let margin = Margin {
            results: k.clamp(1, PAGE),
            score: margin * query_length,
            steps: widened(self.ef.saturating_mul(MOST_STEPS_PER_EF)),
        };
        Limits { margin: Some(margin), ..Limits::of_beam(widened(least.max(NARROWEST_BEAM))) }
    }
}

impl Effort {
    /// For an index with so many `vectors`, under a filter that passes this `share` of them. `None`
    /// if a scan is bound to be quicker.
    pub(crate) fn walk(
        self,
        k: usize,
        query_length: f32,
        vectors: u32,
        share: f64,
    ) -> Option<Limits> {
        let (nearby, k) = (if self.sought(k) < k { k } else { 0 }, self.sought(k));
        // Recall at the end of a long list falls unless the beam reaches well past it.
        let least = if self.is_rough() { k } else { k.saturating_mul(2) };
        let beam = match self {
            Self::Exact => return None,
            Self::Graph(beam) => return Some(beam.limits(k, least, query_length, 1.0)),
            Self::Auto(beam) | Self::Rough { beam, .. } => beam,
        };
        let passing = f64::from(vectors) * share;
        let scan_cost = passing / WALK_COST;
        // A filter may rule out all that is near the query, and far rows are harder to find.
        let factor = share.max(0.5).recip();
        let visits = beam.ef.max(least) as f64 * factor * VISITS_PER_EF / share;
        (visits < scan_cost).then(|| {
            let limits = beam.limits(k, least, query_length, factor);
            let longer =
                |margin: Margin| Margin { steps: (margin.steps as f64 / share) as usize, ..margin };
            // It gives up when it has taken as long as two scans.
            let visits = (2 * scan_cost as usize).min(MAX_VISITS);
            Limits { margin: limits.margin.map(longer), visits, nearby, ..limits }
        })
    }

    pub(crate) fn is_rough(self) -> bool {
        matches!(self, Self::Rough { .. })
    }

    /// How many of the best `k` rows are searched for.
    pub fn sought(self, k: usize) -> usize {
        if let Self::Rough { sought, .. } = self { sought.min(k) } else { k }
    }

    /// `None` unless a scan of so many `passing` rows goes by their signs first.
    pub(crate) fn sieve(self, k: usize, passing: usize) -> Option<Sieve> {
        let kept =
            k.saturating_mul(SIFTED_PER_RESULT).max(passing / FINEST_SIEVE).max(FEWEST_SIFTED);
        let pays = passing >= FEWEST_TO_SIFT && kept <= passing / COARSEST_SIEVE;
        let sifts = matches!(self, Self::Rough { beam, .. } if beam.sifts);
        (pays && sifts).then_some(Sieve { k, passing, kept })
    }
}
