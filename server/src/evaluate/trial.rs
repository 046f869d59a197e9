//! Tries a set of signals: collects their candidates and features, and validates rankers on those.

use std::sync::OnceLock;

use anyhow::Result;
use nextup_model::ranker::{RankerNetwork, Shape};
use rayon::prelude::*;

use super::examples::{ExampleWriter, Examples, example, rank_of_held_out};
use super::holdout::Case;
use super::metrics::ndcg;
use super::subject::OnProgress;
use crate::behavior::Histories;
use crate::recommend::ScoringContext;
use crate::recommend::signals::SignalSet;

pub const FEWEST_EXAMPLES: usize = 150;
const CASES_AT_ONCE: usize = 128;
/// One user in this many is kept for validation.
const VALIDATE_EVERY: u64 = 5;

pub struct Trial {
    pub signals: SignalSet,
    pub examples: Examples,
    /// Not all of them gave an example.
    validation_cases: usize,
    /// For every case, the half of the users that it is in, if it gave an example.
    halves: Vec<Option<bool>>,
    cross_validated: OnceLock<Vec<f64>>,
}

impl Trial {
    /// A case is a user and a place in that user's history, and each user's cases are adjacent.
    /// `None` if they give too few examples.
    pub fn run(
        scoring: ScoringContext,
        signals: SignalSet,
        known: &Histories,
        cases: &[(u32, usize)],
        progress: OnProgress,
    ) -> Result<Option<Self>> {
        let (mut writer, mut validation_cases) = (ExampleWriter::create(known.folder())?, 0);
        let (rows, mut halves) = (scoring.overlay.existing_rows(), Vec::new());
        for (done, some) in cases.chunks(CASES_AT_ONCE).enumerate() {
            let example = |&(user, at): &(u32, usize)| {
                let (case, seed) = (Case::at(known, user, at), known.hash(user) ^ at as u64);
                example(
                    scoring,
                    signals,
                    &rows,
                    case.query_for(scoring, signals)?,
                    case.next.row,
                    seed,
                )
            };
            let examples: Vec<_> = some.par_iter().map(example).collect::<Result<_>>()?;
            for (example, &(user, _)) in examples.iter().zip(some) {
                let validates = (known.hash(user) >> 8).is_multiple_of(VALIDATE_EVERY);
                example.iter().try_for_each(|example| writer.push(example, validates))?;
                validation_cases += usize::from(validates);
                halves.push(example.as_ref().map(|_| known.hash(user) >> 7 & 1 == 1));
            }
            progress((done * CASES_AT_ONCE) as f64 / cases.len() as f64);
        }
        let examples = writer.finish()?;
        let (training, validated) = (examples.training(), examples.validation().len());
        if training.is_empty() || validated == 0 || training.len() + validated < FEWEST_EXAMPLES {
            return Ok(None);
        }
        let cross_validated = OnceLock::new();
        Ok(Some(Self { signals, examples, validation_cases, halves, cross_validated }))
    }

    /// Of a ranker that reads these signals, on the validation.
    pub fn ndcg(&self, ranker: &RankerNetwork) -> f64 {
        let ranks = self.examples.validation().into_iter().map(|one| rank_of_held_out(ranker, one));
        ranks.map(ndcg).sum::<f64>() / self.validation_cases as f64
    }

    /// Each case's NDCG under a network that was trained on the other half of the users. It takes
    /// all the cases to show a gain of a few percent.
    pub fn cross_validated(&self) -> &[f64] {
        self.cross_validated.get_or_init(|| self.cross_validate())
    }

    fn cross_validate(&self) -> Vec<f64> {
        let all = self.examples.all();
        let trained_without = |half: bool| {
            let others =
                all.iter().zip(self.halves.iter().flatten()).filter(|(_, of)| **of != half);
            let others = Vec::from_iter(others.map(|(&example, _)| example));
            (!others.is_empty()).then(|| RankerNetwork::train(&others, Shape::Network))
        };
        let networks: [_; 2] =
            rayon::join(|| trained_without(false), || trained_without(true)).into();
        let mut examples = all.iter();
        let rank = |half: &Option<bool>| {
            let (network, example) = (&networks[usize::from((*half)?)], examples.next()?);
            rank_of_held_out(network.as_ref()?, *example)
        };
        self.halves.iter().map(rank).map(ndcg).collect()
    }
}
