//! How strongly the graph of co-visits leads from the history to a row, by each kind of path.

use std::rc::Rc;

use anyhow::Result;
use nextup_index::Hit;
use nextup_index::kernel::prefetch;
use rustc_hash::FxHashMap;

use super::profile::Profile;
use crate::behavior::{Covisit, CovisitTable, Relation, log_strength};
use crate::recommend::candidate_sources::source::FeatureKind::Behavior;
use crate::recommend::candidate_sources::source::{
    CandidateRequest, CandidateSource, Feature, FeatureWriter, best,
};
use crate::recommend::context::ScoringContext;

/// In the order of [`Path`].
pub const FEATURES: &[Feature] = &[
    Feature::new("covisits_after_lead", Behavior),
    Feature::new("covisits_before_lead", Behavior),
    Feature::new("covisits_of_runner_up", Behavior),
    Feature::new("covisits_of_recent", Behavior).with_default_weight(3.0),
    Feature::new("covisits_of_lasting", Behavior),
    Feature::new("covisits_of_neighbors", Behavior),
    Feature::new("two_hops_from_recent", Behavior),
    Feature::new("two_hops_from_lasting", Behavior),
];

#[derive(Clone, Copy)]
enum Path {
    AfterLead,
    BeforeLead,
    RunnerUp,
    Recent,
    Lasting,
    /// From the items whose content is nearest to the history's, which helps a rare item.
    Neighbors,
    /// By way of the rows that `Recent` or `Lasting` reach best.
    TwoHopsFromRecent,
    TwoHopsFromLasting,
}

/// Rows whose own co-visits are followed, on each of the indirect paths.
const INTERMEDIATE_ROWS: usize = 20;
/// Co-visits that are newer than the tables cost more to read, so only the strongest likes' are.
const SEEDS_OF_ADDED: usize = 10;
/// The rows that a history of twenty items reaches.
const USUAL_ROWS: usize = 3000;
const CANDIDATES_EACH: usize = 10;

type Strengths = [f32; FEATURES.len()];

/// Rows whose co-visits are to be followed. One that is on several paths is read once for all.
#[derive(Default)]
struct Seeds(Vec<(u32, Strengths)>);

struct CovisitSignal<'a> {
    profile: Rc<Profile<'a>>,
    table: &'a CovisitTable,
    /// Where each row is in `reached`.
    indices: FxHashMap<u32, u32>,
    reached: Vec<(u32, Strengths)>,
}

pub fn open<'a>(profile: &Rc<Profile<'a>>) -> Result<Box<dyn CandidateSource + 'a>> {
    let mut signal = CovisitSignal {
        profile: profile.clone(),
        table: &profile.scoring.behavior.sequences,
        indices: FxHashMap::with_capacity_and_hasher(USUAL_ROWS, Default::default()),
        reached: Vec::with_capacity(USUAL_ROWS),
    };
    for covisit in profile.scoring.covisits(Relation::Sequence, profile.lead) {
        let strengths = signal.entry(covisit.row);
        strengths[Path::AfterLead as usize] += covisit.forward;
        strengths[Path::BeforeLead as usize] += covisit.backward;
    }
    let seeds = Seeds::of_history(profile);
    signal.follow(&seeds);
    signal.follow_added(&seeds);
    signal.follow(&signal.intermediate_rows());
    Ok(Box::new(signal))
}

impl Seeds {
    fn of_history(Profile { recent, lasting, .. }: &Profile) -> Self {
        let mut seeds = Self::default();
        recent.get(1).into_iter().for_each(|like| seeds.add(Path::RunnerUp, like.row, 1.0));
        for like in recent.iter().filter(|like| like.weight > 1e-4) {
            seeds.add(Path::Recent, like.row, like.weight as f32);
        }
        lasting.iter().for_each(|like| seeds.add(Path::Lasting, like.row, like.weight as f32));
        seeds
    }

    fn add(&mut self, path: Path, row: u32, weight: f32) {
        if weight > 0.0 {
            let at = self.0.iter().position(|&(seed, _)| seed == row).unwrap_or_else(|| {
                self.0.push((row, Strengths::default()));
                self.0.len() - 1
            });
            self.0[at].1[path as usize] += weight;
        }
    }
}

impl CovisitSignal<'_> {
    fn intermediate_rows(&self) -> Seeds {
        let (mut seeds, seen) = (Seeds::default(), &self.profile.history.seen);
        for (first, second) in
            [(Path::Recent, Path::TwoHopsFromRecent), (Path::Lasting, Path::TwoHopsFromLasting)]
        {
            let unseen = self.reached.iter().filter(|(row, _)| !seen.contains(*row));
            let hits =
                unseen.map(|&(row, strengths)| Hit { row, score: strengths[first as usize] });
            best(INTERMEDIATE_ROWS, hits).for_each(|hit| seeds.add(second, hit.row, hit.score));
        }
        for hit in self.profile.neighbors.iter().take(INTERMEDIATE_ROWS) {
            seeds.add(Path::Neighbors, hit.row, hit.score.clamp(0.0, 2.0).powi(3));
        }
        seeds
    }

    fn follow(&mut self, Seeds(seeds): &Seeds) {
        // All are looked up first, so that the misses in the cache overlap.
        let lists = Vec::from_iter(seeds.iter().map(|&(row, _)| self.table.of(row)));
        lists.iter().for_each(|list| prefetch(list.get(..1).unwrap_or_default()));
        for (at, (list, (_, weights))) in lists.iter().zip(seeds).enumerate() {
            prefetch(lists.get(at + 1).copied().unwrap_or_default());
            list.iter().for_each(|covisit| self.add(covisit, weights));
        }
    }

    /// The co-visits that are newer than the tables.
    fn follow_added(&mut self, Seeds(seeds): &Seeds) {
        let ScoringContext { behavior, live, .. } = self.profile.scoring;
        for (row, weights) in seeds.iter().take(SEEDS_OF_ADDED) {
            let added = behavior.added_covisits(live, Relation::Sequence, *row);
            added.for_each(|covisit| self.add(&covisit, weights));
        }
    }

    #[inline]
    fn add(&mut self, covisit: &Covisit, weights: &Strengths) {
        let (sums, strength) = (self.entry(covisit.row), covisit.strength());
        *sums = std::array::from_fn(|path| sums[path] + weights[path] * strength);
    }

    #[inline]
    fn entry(&mut self, row: u32) -> &mut Strengths {
        let at = *self.indices.entry(row).or_insert_with(|| {
            self.reached.push((row, Strengths::default()));
            self.reached.len() as u32 - 1
        });
        &mut self.reached[at as usize].1
    }
}

impl CandidateSource for CovisitSignal<'_> {
    fn candidates(&self, wanted: CandidateRequest) -> Result<Vec<u32>> {
        let eligible = self.reached.iter().filter(|(row, _)| wanted.eligible.contains(*row));
        let hits =
            eligible.map(|(row, strengths)| Hit { row: *row, score: rough_score(strengths) });
        Ok(best(self.profile.quota(wanted, CANDIDATES_EACH), hits).map(|hit| hit.row).collect())
    }

    fn covers(&self, row: u32) -> bool {
        self.indices.contains_key(&row)
    }

    fn features(&self, rows: FeatureWriter) -> Result<()> {
        let values = |&at: &u32| self.reached[at as usize].1.map(log_strength);
        rows.fill(|row| self.indices.get(&row).map(values).unwrap_or_default())
    }

    fn covisitation(&self, from: u32, row: u32) -> f32 {
        let covisits = self.profile.scoring.covisits(Relation::Sequence, from);
        covisits
            .filter(|covisit| covisit.row == row)
            .fold(0.0, |sum, covisit| sum + covisit.strength())
    }
}

/// It only decides which rows become candidates.
fn rough_score(strengths: &Strengths) -> f32 {
    let of = |path: Path| strengths[path as usize];
    let indirect =
        of(Path::Neighbors) + of(Path::TwoHopsFromRecent) + 0.1 * of(Path::TwoHopsFromLasting);
    of(Path::Recent) + 0.2 * of(Path::Lasting) + 0.3 * indirect
}
