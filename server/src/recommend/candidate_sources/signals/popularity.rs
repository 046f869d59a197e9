//! How much a row has been liked. Alone, that is no reason to call it personal.

use std::rc::Rc;

use anyhow::Result;

use super::profile::Profile;
use crate::behavior::log_count;
use crate::recommend::candidate_sources::source::FeatureKind::Popularity;
use crate::recommend::candidate_sources::source::{
    CandidateRequest, CandidateSource, Feature, FeatureWriter,
};

pub const FEATURES: &[Feature] = &[
    Feature::new("count", Popularity).with_default_weight(0.25),
    Feature::new("late_count", Popularity),
    Feature::new("decayed_count", Popularity),
];

const CANDIDATES_EACH: usize = 2;

struct PopularitySignal<'a>(Rc<Profile<'a>>);

pub fn open<'a>(profile: &Rc<Profile<'a>>) -> Result<Box<dyn CandidateSource + 'a>> {
    Ok(Box::new(PopularitySignal(profile.clone())))
}

impl CandidateSource for PopularitySignal<'_> {
    fn candidates(&self, wanted: CandidateRequest) -> Result<Vec<u32>> {
        let popular = self.0.scoring.behavior.popular_rows.iter().copied();
        let ranked =
            popular.filter(|&row| wanted.eligible.contains(row) && (wanted.is_covered)(row));
        Ok(ranked.take(self.0.quota(wanted, CANDIDATES_EACH)).collect())
    }

    fn features(&self, rows: FeatureWriter) -> Result<()> {
        let (scoring, decayed) = (self.0.scoring, self.0.scoring.live.trend.scorer());
        rows.fill(|row| {
            let built = scoring.behavior.popularity(row);
            let all = built.with_added(scoring.live.added(row));
            [all.count, all.late, decayed(row, built.without_count())].map(log_count)
        })
    }
}
