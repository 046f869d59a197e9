//! What is measured.

use nextup_model::{Towers, Workload};

use super::cases::Unseen;
use crate::behavior::Behavior;
use crate::generation::{Blend, SequenceSettings};
use crate::recommend::ScoringContext;
use crate::recommend::signals::SignalSet;
use crate::serving::Overlay;

/// Hears the fraction of the work that is done.
pub type OnProgress<'a> = &'a (dyn Fn(f64) + Sync);

pub const SEEN_ELSEWHERE: &str = "a model trained elsewhere may have seen the held-out events";

/// Each case takes a run of a supplied user tower, which may be large.
pub(super) const MOST_CASES_OF_GRAPHS: usize = 4000;

/// A generation to measure, with its user tower and reranker if it has any.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub overlay: &'a Overlay,
    pub towers: Option<&'a Towers>,
    /// Otherwise the generation is measured as if it had no sequence model.
    pub with_sequence: bool,
}

impl<'a> Subject<'a> {
    pub fn without_sequence(self) -> Self {
        Self { with_sequence: false, ..self }
    }

    /// Without a sequence model that has brought no gain.
    pub(super) fn as_blended(self) -> Self {
        Self { with_sequence: self.sequence().is_some_and(|sequence| sequence.is_blended), ..self }
    }

    fn sequence(self) -> Option<&'a SequenceSettings> {
        self.overlay.generation().manifest.sequence.as_ref().filter(|_| self.with_sequence)
    }

    /// Those that every ranker of it reads.
    pub(super) fn signals(self) -> SignalSet {
        let is_supplied = self.overlay.generation().bundle.user_encoder().is_some();
        let models = [
            is_supplied.then(SignalSet::supplied_model),
            self.sequence().map(|_| SignalSet::sequence()),
        ];
        models.into_iter().flatten().fold(SignalSet::core(), SignalSet::and)
    }

    pub(super) fn unseen(self) -> Unseen {
        let generation = self.overlay.generation();
        Unseen {
            held_back: self.sequence().map(|sequence| sequence.held_back),
            after: generation.bundle.user_encoder().map(|_| generation.trained_until()),
            most_cases: (generation.bundle.workload() == Workload::Scoring)
                .then_some(MOST_CASES_OF_GRAPHS),
        }
    }

    /// None of its models has learnt from an event after this time.
    pub(super) fn trained_until(self) -> Option<i64> {
        self.unseen().after.max(self.sequence().and_then(|sequence| sequence.trained_until))
    }

    pub(super) fn scoring(self, behavior: &'a Behavior, blend: &'a Blend) -> ScoringContext<'a> {
        ScoringContext {
            overlay: self.overlay,
            towers: self.towers,
            behavior,
            live: self.overlay.live(),
            blend,
        }
    }
}
