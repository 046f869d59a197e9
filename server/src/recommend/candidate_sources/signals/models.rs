//! What a trained model thinks of a row: the sequence model, or a bundle with a score of its own.

use std::rc::Rc;

use anyhow::Result;
use nextup_index::Hit;

use super::profile::Profile;
use crate::generation::Blend;
use crate::recommend::candidate_sources::source::FeatureKind::{Behavior, Content, Context};
use crate::recommend::candidate_sources::source::{
    CandidateRequest, CandidateSource, Feature, FeatureWriter,
};
use crate::recommend::candidate_sources::{SequenceScore, TrainedModel};
use crate::store::RowSet;

pub const OF_SEQUENCE: &[Feature] = &[
    Feature::new(Blend::SEQUENCE_FEATURE, Behavior),
    Feature::new("sequence_rank", Behavior),
    Feature::new("sequence_spread", Context),
    Feature::new("sequence_unscored", Behavior),
];

pub const OF_SUPPLIED: &[Feature] = &[
    Feature::new("model_margin", Content),
    Feature::new("model_rank", Content),
    Feature::new("model_spread", Context),
    Feature::new("model_unscored", Content),
];

/// A raw score has any offset, so it is measured from the last of the model's best so many.
const LEADERS: usize = 48;
const CANDIDATES_EACH: usize = 4;

trait Scorer {
    /// The best first.
    fn best(&self, count: usize, eligible: &RowSet) -> Result<Vec<Hit>>;

    fn scores(&self, rows: &[u32]) -> Result<Vec<Option<f32>>>;
}

struct ModelSignal<'a, S> {
    profile: Rc<Profile<'a>>,
    /// `None` if the model has nothing to go on.
    scorer: Option<S>,
    /// Of the unseen rows. No rule narrows them, so none changes a row's score.
    leaders: Vec<Hit>,
}

pub fn open_sequence<'a>(profile: &Rc<Profile<'a>>) -> Result<Box<dyn CandidateSource + 'a>> {
    open(profile, SequenceScore::new(profile.scoring, profile.query))
}

pub fn open_supplied<'a>(profile: &Rc<Profile<'a>>) -> Result<Box<dyn CandidateSource + 'a>> {
    open(profile, TrainedModel::alone(profile.scoring, profile.query))
}

fn open<'a>(
    profile: &Rc<Profile<'a>>,
    scorer: Option<impl Scorer + 'a>,
) -> Result<Box<dyn CandidateSource + 'a>> {
    let unseen = || profile.scoring.overlay.existing_rows().without(&profile.history.seen);
    let leaders = scorer.as_ref().map(|scorer| scorer.best(LEADERS, &unseen())).transpose()?;
    Ok(Box::new(ModelSignal {
        profile: profile.clone(),
        scorer,
        leaders: leaders.unwrap_or_default(),
    }))
}

impl<S: Scorer> CandidateSource for ModelSignal<'_, S> {
    fn candidates(&self, wanted: CandidateRequest) -> Result<Vec<u32>> {
        let (quota, eligible) = (self.profile.quota(wanted, CANDIDATES_EACH), wanted.eligible);
        let leaders = self.leaders.iter().map(|hit| hit.row);
        let mut rows = Vec::from_iter(leaders.filter(|&row| eligible.contains(row)));
        if let Some(scorer) = &self.scorer
            && (3 * rows.len() < 2 * quota || eligible.contains(self.profile.lead))
        {
            rows.extend(scorer.best(quota, eligible)?.iter().map(|hit| hit.row));
        }
        Ok(rows)
    }

    fn covers(&self, row: u32) -> bool {
        self.leaders.iter().any(|hit| hit.row == row)
    }

    fn features(&self, rows: FeatureWriter) -> Result<()> {
        let scores = self.scorer.as_ref().map(|scorer| scorer.scores(rows.rows)).transpose()?;
        let mut scores = scores.into_iter().flatten();
        let [best, last] =
            [self.leaders.first(), self.leaders.last()].map(|hit| hit.map_or(0.0, |hit| hit.score));
        rows.fill(|_| match scores.next().flatten().filter(|score| score.is_finite()) {
            Some(score) => {
                let ahead = self.leaders.partition_point(|hit| hit.score > score);
                let rank = ((self.leaders.len() + 1) as f32 / (ahead + 1) as f32).ln();
                [score - last, rank, best - last, 0.0]
            }
            None => [0.0, 0.0, best - last, 1.0],
        })
    }
}

impl Scorer for SequenceScore<'_> {
    fn best(&self, count: usize, eligible: &RowSet) -> Result<Vec<Hit>> {
        self.best(count, eligible)
    }

    fn scores(&self, rows: &[u32]) -> Result<Vec<Option<f32>>> {
        Ok(rows.iter().map(|&row| self.of(row)).collect())
    }
}

impl Scorer for TrainedModel<'_> {
    fn best(&self, count: usize, eligible: &RowSet) -> Result<Vec<Hit>> {
        let rows = self.candidates(CandidateRequest { count, eligible, is_covered: &|_| true })?;
        let scored = rows.iter().zip(self.raw_scores(&rows)?);
        let mut hits = Vec::from_iter(scored.filter_map(|(&row, score)| {
            Some(Hit { row, score: score.filter(|score| score.is_finite())? })
        }));
        hits.sort_by(|a, b| b.cmp(a));
        hits.truncate(count);
        Ok(hits)
    }

    fn scores(&self, rows: &[u32]) -> Result<Vec<Option<f32>>> {
        self.raw_scores(rows)
    }
}
