//! The signals of the blend. Each is one file, which gives its candidates and its named features.
//!
//! To add one, write such a file, declare it, and list it in [`SIGNALS`]. Rankers that are trained from then
//! on read its features, and stored ones ignore them.

mod content;
mod covisitation;
mod history_shape;
mod live;
mod popularity;
mod profile;
mod steering;

use std::rc::Rc;

use anyhow::Result;

pub use self::profile::Profile;
use super::source::{CandidateSource, Feature, Sources};

type Open = for<'a> fn(&Rc<Profile<'a>>) -> Result<Box<dyn CandidateSource + 'a>>;

const SIGNALS: &[(&[Feature], Open)] = &[
    (content::FEATURES, content::open),
    (covisitation::FEATURES, covisitation::open),
    (popularity::FEATURES, popularity::open),
    (history_shape::FEATURES, history_shape::open),
];

/// Their values depend on the moment, so only a ranker that was trained by replay reads them.
const LIVE_SIGNALS: &[(&[Feature], Open)] = &[(live::FEATURES, live::open)];

fn signals(reads_live: bool) -> impl Iterator<Item = &'static (&'static [Feature], Open)> + Clone {
    SIGNALS.iter().chain(if reads_live { LIVE_SIGNALS } else { &[] })
}

/// Those that a ranker may read.
pub fn features(reads_live: bool) -> impl Iterator<Item = &'static Feature> + Clone {
    signals(reads_live).flat_map(|(features, _)| *features)
}

/// All signals. If the request steers, that comes last, with features that no ranker reads.
pub fn open(profile: Profile) -> Result<Sources> {
    let (profile, mut sources) = (Rc::new(profile), Sources::default());
    for (features, open) in signals(profile.scoring.blend.reads_live) {
        sources.push(features, open(&profile)?);
    }
    if profile.steering.is_some() || !profile.unwanted.is_empty() {
        sources.push(steering::FEATURES, steering::open(&profile));
    }
    Ok(sources)
}
