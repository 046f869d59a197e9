//! What is measured.

use nextup_model::Towers;

use crate::behavior::Behavior;
use crate::generation::Blend;
use crate::recommend::ScoringContext;
use crate::serving::Overlay;

/// Hears the fraction of the work that is done.
pub type OnProgress<'a> = &'a (dyn Fn(f64) + Sync);

pub const SEEN_ELSEWHERE: &str = "a model trained elsewhere may have seen the held-out events";

/// A generation to measure, with its user tower and reranker if it has any.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub overlay: &'a Overlay,
    pub towers: Option<&'a Towers>,
}

impl<'a> Subject<'a> {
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
