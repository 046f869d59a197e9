//! What the flags say about the columns of a file of events.

use std::convert::Infallible;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::RatingScale;

/// The columns that the user named.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct EventFields {
    pub user: OptionalField,
    pub item: Option<String>,
    pub time: OptionalField,
    pub kind: OptionalField,
    pub weight: OptionalField,
    pub basket: OptionalField,
    pub id: Option<String>,
    pub rating: OptionalField,
    pub value: OptionalField,
    pub status: OptionalField,
    /// The user that stands for every guest.
    pub guest_id: OptionalField,
    /// By default, each file's ratings show it.
    #[serde(skip)]
    pub rating_scale: Option<RatingScale>,
    /// The type of every event.
    pub fixed_kind: Option<String>,
}

/// One that the file shows, unless a flag names it or says `none`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum OptionalField {
    #[default]
    Usual,
    Named(String),
    Ignored,
}

impl OptionalField {
    pub fn name(&self) -> Option<&str> {
        if let Self::Named(name) = self { Some(name) } else { None }
    }
}

impl FromStr for OptionalField {
    type Err = Infallible;

    fn from_str(name: &str) -> Result<Self, Infallible> {
        Ok(if name == "none" { Self::Ignored } else { Self::Named(name.to_owned()) })
    }
}

impl EventFields {
    /// Each field that a flag names a column for, with that name.
    pub fn named(&self) -> impl Iterator<Item = (&'static str, &str)> {
        let names = [
            ("user", self.user.name()),
            ("item", self.item.as_deref()),
            ("time", self.time.name()),
            ("type", self.kind.name()),
            ("weight", self.weight.name()),
            ("basket", self.basket.name()),
            ("id", self.id.as_deref()),
            ("rating", self.rating.name()),
            ("value", self.value.name()),
            ("status", self.status.name()),
        ];
        names.into_iter().filter_map(|(field, name)| Some((field, name?)))
    }
}
