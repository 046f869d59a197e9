//! What kind of history this is. It tells the ranker how far to trust the other signals.

use std::rc::Rc;

use anyhow::Result;
use nextup_index::kernel::Kernel;

use super::profile::Profile;
use crate::recommend::candidate_sources::source::FeatureKind::Context;
use crate::recommend::candidate_sources::source::{CandidateSource, Feature, FeatureWriter};
use crate::recommend::context::ScoringContext;

pub const FEATURES: &[Feature] = &[
    Feature::new("lead_count", Context),
    Feature::new("lead_late_count", Context),
    Feature::new("history_length", Context),
    Feature::new("lead_to_runner_up", Context),
];

struct HistoryShape([f32; FEATURES.len()]);

pub fn open<'a>(profile: &Rc<Profile<'a>>) -> Result<Box<dyn CandidateSource + 'a>> {
    let ScoringContext { overlay, behavior, live, .. } = profile.scoring;
    let lead = behavior.popularity(profile.lead).with_added(live.added(profile.lead));
    let similarity = profile.recent.get(1).and_then(|runner_up| {
        let query = profile.as_query(overlay.vector(profile.lead)?)?;
        Some(Kernel::best().dot(&query, overlay.vector(runner_up.row)?))
    });
    let length = (profile.recent.len() as f32).ln();
    let values = [lead.count.ln_1p(), lead.late.ln_1p(), length, similarity.unwrap_or(0.0)];
    Ok(Box::new(HistoryShape(values)))
}

impl CandidateSource for HistoryShape {
    fn features(&self, rows: FeatureWriter) -> Result<()> {
        rows.fill(|_| self.0)
    }
}
