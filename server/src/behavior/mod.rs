//! What users did, summed up by item: popularity, what follows what, and what shares a basket.
//! These tables name no user. All that they are built from and in is mapped files.

mod covisitation;
mod decay;
mod histories;
mod popularity;
mod postings;
mod unknown_items;

use std::path::Path;

use anyhow::{Result, ensure};
pub use covisitation::{Covisit, CovisitTable, log_strength};
pub use histories::{Histories, HistoryEvent, HistoryFile, HistoryWriter, NO_TIME};
use nextup_index::mapped::Mapped;
pub use popularity::{HalfLife, Popularity, USUAL_HALF_LIFE, latest_time};
use serde::{Deserialize, Serialize};
pub use unknown_items::{KEPT_UNKNOWN, UnknownItems};

use self::covisitation::Relation;
use self::postings::Postings;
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
    pub sequences: CovisitTable,
    pub baskets: CovisitTable,
}

/// An upper bound on the tables' size, and on that of the files that their build needs.
pub fn disk_bytes(items: u64, events: u64) -> (u64, u64) {
    let tables = if events == 0 { 0 } else { items * 32 + covisitation::most_bytes(items, events) };
    (tables, tables + events * 48)
}

impl Behavior {
    pub fn open(folder: &Path, rows: u32) -> Result<Self> {
        let popularity = Mapped::open_any_length(&folder.join(popularity::BY_ROW))?;
        ensure!([0, rows as usize].contains(&popularity.len()), "{} is damaged", folder.display());
        Ok(Self {
            popular_rows: Mapped::open_any_length(&folder.join(popularity::ORDER))?,
            sequences: CovisitTable::open(folder, Relation::Sequence, popularity.len())?,
            baskets: CovisitTable::open(folder, Relation::Basket, popularity.len())?,
            popularity,
        })
    }

    /// Writes the tables into an empty folder. Returns the half-life of popularity, in seconds.
    pub fn write(
        folder: &Path,
        histories: &Histories,
        half_life: HalfLife,
        progress: &dyn Fn(f64),
    ) -> Result<Option<f64>> {
        let postings = Postings::of(histories)?;
        let half_life = half_life.seconds(histories)?;
        let popularity = popularity::write(folder, &postings, half_life)?;
        for (relation, start) in [(Relation::Sequence, 0.2), (Relation::Basket, 0.6)] {
            covisitation::write(folder, relation, &postings, &popularity, &|s| {
                progress(start + 0.4 * s)
            })?;
        }
        Ok(half_life)
    }

    /// Tables whose files are gone once they are dropped.
    pub fn temporary(histories: &Histories, half_life: HalfLife) -> Result<Self> {
        let folder = tempfile::tempdir_in(histories.folder())?;
        Self::write(folder.path(), histories, half_life, &|_| ())?;
        Self::open(folder.path(), histories.rows())
    }

    pub fn is_empty(&self) -> bool {
        self.popular_rows.is_empty()
    }

    pub fn popularity(&self, row: u32) -> Popularity {
        self.popularity.get(row as usize).copied().unwrap_or_default()
    }
}
