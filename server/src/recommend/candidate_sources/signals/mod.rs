//! The signals of the blend. Each is one file, which gives its candidates and its named features.
//!
//! To add one, write such a file, declare it, and list it in [`SIGNALS`]. A request computes only
//! the signals that its ranker reads.

mod content;
mod covisitation;
mod history_shape;
mod interests;
mod live;
mod models;
mod pictures;
mod popularity;
mod profile;
mod sequence_space;
mod steering;
mod words;

use std::rc::Rc;

use anyhow::Result;
use nextup_model::ranker::StoredRanker;

pub use self::profile::Profile;
use super::source::{CandidateSource, Feature, Sources};
use super::text_match::TextMatch;
use crate::generation::Generation;

const SIGNALS: &[Signal] = &[
    Signal::core(content::FEATURES, content::open),
    Signal::core(covisitation::FEATURES, covisitation::open),
    Signal::core(popularity::FEATURES, popularity::open),
    Signal::core(history_shape::FEATURES, history_shape::open),
    Signal {
        features: words::FEATURES,
        open: words::open,
        role: Role::Optional { name: "words", is_available: words::is_available },
    },
    Signal {
        features: pictures::FEATURES,
        open: pictures::open,
        role: Role::Optional { name: "pictures", is_available: pictures::is_available },
    },
    Signal { features: live::FEATURES, open: live::open, role: Role::Live },
    Signal { features: models::OF_SEQUENCE, open: models::open_sequence, role: Role::Sequence },
    Signal { features: sequence_space::FEATURES, open: sequence_space::open, role: Role::Sequence },
    Signal {
        features: models::OF_SUPPLIED,
        open: models::open_supplied,
        role: Role::SuppliedModel,
    },
];

type Open = for<'a> fn(&Rc<Profile<'a>>) -> Result<Box<dyn CandidateSource + 'a>>;

struct Signal {
    features: &'static [Feature],
    open: Open,
    role: Role,
}

enum Role {
    /// Every ranker reads it.
    Core,
    /// Its values depend on the moment, so only a ranker that was trained by replay reads it.
    Live,
    /// A ranker reads a trained model only if it has learnt from events that the model has not.
    Sequence,
    SuppliedModel,
    /// A tuned ranker reads it only if it wins on validation, since extra signals overfit on a small
    /// log. The default weights include it if it has any.
    Optional {
        name: &'static str,
        is_available: fn(&Generation) -> bool,
    },
}

/// Some of the signals. Bit n stands for the nth of [`SIGNALS`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SignalSet(u32);

impl Signal {
    const fn core(features: &'static [Feature], open: Open) -> Self {
        Self { features, open, role: Role::Core }
    }

    fn is_option_in(&self, generation: &Generation) -> bool {
        matches!(self.role, Role::Optional { is_available, .. } if is_available(generation))
    }
}

impl SignalSet {
    pub fn core() -> Self {
        Self::those(|signal| matches!(signal.role, Role::Core))
    }

    pub fn live() -> Self {
        Self::those(|signal| matches!(signal.role, Role::Live))
    }

    pub fn sequence() -> Self {
        Self::those(|signal| matches!(signal.role, Role::Sequence))
    }

    pub fn supplied_model() -> Self {
        Self::those(|signal| matches!(signal.role, Role::SuppliedModel))
    }

    /// The optional signals that the generation has the data for.
    pub fn optional(generation: &Generation) -> Self {
        Self::those(|signal| signal.is_option_in(generation))
    }

    /// Those of the default weights.
    pub fn untuned(generation: &Generation) -> Self {
        let has_weight = |signal: &Signal| signal.features.iter().any(|f| f.default_weight != 0.0);
        Self::core().and(Self::those(|s| has_weight(s) && s.is_option_in(generation)))
    }

    pub fn read_by(ranker: &StoredRanker) -> Self {
        let is_read = |feature: &Feature| ranker.features.iter().any(|name| name == feature.name);
        Self::those(|signal| signal.features.iter().any(is_read))
    }

    pub fn and(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    pub fn without(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }

    pub fn has_any_of(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }

    /// Each as a set of its own.
    pub fn each(self) -> impl Iterator<Item = Self> {
        (0..SIGNALS.len()).map(|at| Self(1 << at)).filter(move |one| self.0 & one.0 != 0)
    }

    /// Of the optional ones.
    pub fn names(self) -> impl Iterator<Item = &'static str> {
        self.iter().filter_map(|signal| match signal.role {
            Role::Optional { name, .. } => Some(name),
            _ => None,
        })
    }

    pub fn features(self) -> impl Iterator<Item = &'static Feature> + Clone {
        self.iter().flat_map(|signal| signal.features)
    }

    /// If the request steers, that comes last, with features that no ranker reads.
    pub fn open(self, profile: Profile) -> Result<Sources> {
        let (profile, mut sources) = (Rc::new(profile), Sources::default());
        for Signal { features, open, .. } in self.iter() {
            sources.push(features, open(&profile)?);
        }
        if profile.steering.is_some() || !profile.unwanted.is_empty() {
            sources.push(steering::FEATURES, steering::open(&profile));
        }
        if let Some(text_match) = steering::by_words(&profile) {
            sources.push(TextMatch::FEATURES, Box::new(text_match));
        }
        Ok(sources)
    }

    #[cfg(test)]
    pub fn all() -> Self {
        Self::those(|_| true)
    }

    fn those(is_member: impl Fn(&Signal) -> bool) -> Self {
        Self((0..).zip(SIGNALS).map(|(at, signal)| u32::from(is_member(signal)) << at).sum())
    }

    fn iter(self) -> impl Iterator<Item = &'static Signal> + Clone {
        (0..).zip(SIGNALS).filter(move |(at, _)| self.0 >> at & 1 == 1).map(|(_, signal)| signal)
    }
}
