//! What users did, summed up by item: popularity, what follows what, and what shares a basket.
//! These tables name no user. All that they are built from and in is mapped files.

mod log;
mod pairs;
mod popularity;
mod visits;

use std::path::Path;

use anyhow::{Result, ensure};
pub use log::{Log, LogWriter, NO_TIME, Part, Step};
use nextup_index::mapped::Mapped;
pub use pairs::{Pair, Pairs};
pub use popularity::{HalfLife, Popularity, USUAL_HALF_LIFE, latest_time};
use serde::{Deserialize, Serialize};

use self::pairs::Relation;
use self::visits::Visits;
use crate::catalog::EventWeights;

/// How events count.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct EventRules {
    pub weights: EventWeights,
    pub half_life: HalfLife,
}

/// What the user has said about that. Whatever is unsaid is inherited.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct EventChoice {
    pub weights: Option<EventWeights>,
    pub half_life: Option<HalfLife>,
}

impl EventChoice {
    pub fn over(&self, inherited: EventRules) -> EventRules {
        EventRules {
            weights: self.weights.clone().unwrap_or(inherited.weights),
            half_life: self.half_life.unwrap_or(inherited.half_life),
        }
    }
}

pub struct Behavior {
    /// By row, or empty if there were no events.
    popularity: Mapped<Popularity>,
    /// The rows that have events, the most popular first.
    pub popular_rows: Mapped<u32>,
    pub sequences: Pairs,
    pub baskets: Pairs,
}

/// An upper bound on the tables' size, and on that of the files that their build needs.
pub fn disk_bytes(items: u64, events: u64) -> (u64, u64) {
    let tables = if events == 0 { 0 } else { items * 32 + pairs::most_bytes(items, events) };
    (tables, tables + events * 48)
}

impl Behavior {
    pub fn open(folder: &Path, rows: u32) -> Result<Self> {
        let popularity = Mapped::open_any_length(&folder.join(popularity::BY_ROW))?;
        ensure!([0, rows as usize].contains(&popularity.len()), "{} is damaged", folder.display());
        Ok(Self {
            popular_rows: Mapped::open_any_length(&folder.join(popularity::ORDER))?,
            sequences: Pairs::open(folder, Relation::Sequence, popularity.len())?,
            baskets: Pairs::open(folder, Relation::Basket, popularity.len())?,
            popularity,
        })
    }

    /// Writes the tables into an empty folder. Returns the half-life of popularity, in seconds.
    pub fn write(
        folder: &Path,
        part: &Part,
        half_life: HalfLife,
        progress: &dyn Fn(f64),
    ) -> Result<Option<f64>> {
        let visits = Visits::of(part)?;
        let half_life = half_life.seconds(part)?;
        let popularity = popularity::write(folder, &visits, half_life)?;
        for (relation, start) in [(Relation::Sequence, 0.2), (Relation::Basket, 0.6)] {
            pairs::write(folder, relation, &visits, &popularity, &|s| progress(start + 0.4 * s))?;
        }
        Ok(half_life)
    }

    /// Tables whose files are gone once they are dropped.
    pub fn temporary(part: &Part, half_life: HalfLife) -> Result<Self> {
        let folder = tempfile::tempdir_in(part.folder())?;
        Self::write(folder.path(), part, half_life, &|_| ())?;
        Self::open(folder.path(), part.rows())
    }

    pub fn is_empty(&self) -> bool {
        self.popular_rows.is_empty()
    }

    pub fn popularity(&self, row: u32) -> Popularity {
        self.popularity.get(row as usize).copied().unwrap_or_default()
    }
}
