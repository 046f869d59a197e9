//! The weights of `--event-weights`.

use std::collections::BTreeMap;
use std::str::FromStr;

use anyhow::{Context, ensure};
use serde::{Deserialize, Serialize};

use super::{Event, weight_from};
use crate::error::quoted;

/// What each type of event weighs. A type that is not named weighs 1.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct EventWeights(BTreeMap<String, f64>);

impl EventWeights {
    /// The event's own weight times its type's. If either is a dislike, so is the product.
    pub fn of(&self, event: &Event) -> f32 {
        self.of_parts(event.kind.as_deref(), event.weight)
    }

    pub fn of_parts(&self, kind: Option<&str>, own: Option<f64>) -> f32 {
        let (of_type, own) =
            (kind.and_then(|kind| self.0.get(kind)).unwrap_or(&1.0), own.unwrap_or(1.0));
        (own * of_type).copysign(own.min(*of_type)) as f32
    }

    pub fn types(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }
}

impl FromStr for EventWeights {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> anyhow::Result<Self> {
        let mut weights = BTreeMap::new();
        for part in text.split(',').filter(|part| !part.trim().is_empty()) {
            let pair = part.rsplit_once('=').map(|(kind, weight)| (kind.trim(), weight.trim()));
            let pair = pair.and_then(|(kind, weight)| Some((kind, weight.parse::<f64>().ok()?)));
            let (kind, weight) = pair.context("expected TYPE=WEIGHT, as in view=1,purchase=5")?;
            let earlier = weights.insert(kind.to_owned(), weight_from(&weight.into())?);
            ensure!(earlier.is_none(), "the type {} is named twice", quoted(kind));
        }
        Ok(Self(weights))
    }
}
