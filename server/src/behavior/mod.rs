//! What users did, summed up by item: popularity, what follows what, and what shares a basket.
//! These tables name no user. All that they are built from and in is mapped files.

mod covisitation;
mod decay;
mod histories;
mod live;
mod popularity;
mod postings;
mod replay;
mod timeline;
mod unknown_items;
mod visits;

use std::path::Path;

use anyhow::{Result, ensure};
pub use covisitation::{Covisit, CovisitTable, Relation, log_count, log_strength};
pub use histories::{Histories, HistoryEvent, HistoryFile, HistoryWriter, NO_TIME, guest_hash};
pub use live::{Live, LiveEvent, LiveItem, StoredLive, Trend};
use nextup_index::mapped::Mapped;
pub use popularity::{HalfLife, Popularity, USUAL_HALF_LIFE, latest_time};
pub use replay::REPLAYED_EVENTS;
use serde::{Deserialize, Serialize};
pub use timeline::{TimedLike, latest_likes, likes_since};
pub use unknown_items::UnknownItems;
pub use visits::Visit;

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

    pub fn read_page_by_page(&self, is_wanted: bool) {
        self.popularity.read_page_by_page(is_wanted);
        [&self.sequences, &self.baskets]
            .iter()
            .for_each(|table| table.read_page_by_page(is_wanted));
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
        Ok(Self::temporary_with_trend(histories, half_life)?.0)
    }

    /// The same, with the trend that later events are to be added to.
    pub fn temporary_with_trend(
        histories: &Histories,
        half_life: HalfLife,
    ) -> Result<(Self, Trend)> {
        let folder = tempfile::tempdir_in(histories.folder())?;
        let seconds = Self::write(folder.path(), histories, half_life, &|_| ())?;
        let trend = Trend::new(seconds, latest_time(histories));
        Ok((Self::open(folder.path(), histories.rows())?, trend))
    }

    pub fn table(&self, relation: Relation) -> &CovisitTable {
        if relation == Relation::Sequence { &self.sequences } else { &self.baskets }
    }

    /// What the events since these tables add to the co-visits of a row.
    pub fn added_covisits<'a>(
        &'a self,
        live: &'a Live,
        relation: Relation,
        from: u32,
    ) -> impl Iterator<Item = Covisit> + 'a {
        let count = move |row| self.popularity(row).count + live.added(row);
        let item = live.item(from).filter(|_| live.has_pairs());
        let own = item.map_or(0.0, |_| count(from));
        item.map_or(&[][..], LiveItem::pairs).iter().filter_map(move |pair| {
            let [after, before, in_baskets] = pair.added;
            let sums =
                if relation == Relation::Sequence { [after, before] } else { [in_baskets, 0.0] };
            let row = pair.key.row().filter(|_| sums != [0.0; 2])?;
            Some(relation.covisit(row, sums, [own, count(row)], 0.0))
        })
    }

    pub fn is_empty(&self) -> bool {
        self.popular_rows.is_empty()
    }

    pub fn popularity(&self, row: u32) -> Popularity {
        self.popularity.get(row as usize).copied().unwrap_or_default()
    }
}
