//! What is sorted in place of an event, and how a user's sorted rows become lines of the spool.

use std::collections::HashMap;
use std::io::Write;

use anyhow::Result;
use bytemuck::{Pod, Zeroable};

use crate::catalog::{EventPosition, FormerIdentity, Void};
use crate::import::events::RatingScale;
use crate::import::spool::{EventDetails, EventLine, Rating};
use crate::store::Strings;

pub const CANCELLED: u16 = 1;
pub const NEVER_COUNTED: u16 = 2;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct SortKey {
    /// The start of the user's id, which sorts as the id does, and a hash of all of it.
    pub user: [u64; 3],
    pub item: u64,
    pub digest: i64,
    pub moment: i64,
    /// A rating or an implied weight. NaN if there is neither.
    pub rating: f64,
    /// A hash of the user and the digest under which format 1 stored the row.
    pub former: u64,
    pub former_occurrence: u32,
    pub file: u32,
    pub row: u32,
    /// A hash, or 0 if there is none.
    pub basket: u32,
    /// 0 for an event, [`CANCELLED`] or [`NEVER_COUNTED`].
    pub void: u16,
    /// Whether format 1 stored it otherwise than it is read now.
    pub has_former: u16,
    pub is_implied: u8,
    pub is_guest: u8,
    pub has_local_time: u8,
    pub is_exported: u8,
}

impl SortKey {
    pub fn is_event(&self) -> bool {
        self.void == 0
    }

    /// The scale that its rating is on, if it is an event and has one.
    pub fn scale(&self, scales: &[Option<RatingScale>]) -> Option<RatingScale> {
        scales[self.file as usize].filter(|_| self.is_implied == 0 && self.is_event())
    }

    /// What its rating or its meaning makes it weigh.
    pub fn weight(&self, scales: &[Option<RatingScale>]) -> Option<f64> {
        if self.is_implied != 0 {
            Some(self.rating)
        } else {
            self.scale(scales)?.weight(self.rating)
        }
    }

    /// The event and its former identity, as JSON.
    pub fn texts<'a>(&self, events: &'a Strings) -> (&'a str, &'a str) {
        let text = events.get(self.row);
        text.split_once('\n').unwrap_or((text, ""))
    }
}

pub fn write_history(
    spool: &mut impl Write,
    history: &[SortKey],
    events: &Strings,
    scales: &[Option<RatingScale>],
    first_arrival: i64,
) -> Result<()> {
    let mut last_basket = 0;
    for identical in history.chunk_by(|a, b| (a.digest, a.file) == (b.digest, b.file)) {
        let mut by_rating = HashMap::<u64, i64>::new();
        for (occurrence, key) in (0..).zip(identical) {
            let rating = (!key.rating.is_nan()).then(|| {
                let earlier = by_rating.entry(key.rating.to_bits()).or_default();
                let weight = key.weight(scales);
                Rating {
                    value: key.rating,
                    weight,
                    occurrence: std::mem::replace(earlier, *earlier + 1),
                }
            });
            let (has_local_time, may_be_live) = (key.has_local_time != 0, key.is_exported != 0);
            let (event, former) = key.texts(events);
            let former = (key.has_former != 0).then(|| serde_json::from_str(former)).transpose()?;
            let former = former.map(|former| FormerIdentity {
                occurrence: key.former_occurrence.into(),
                ..former
            });
            let void = (!key.is_event()).then_some(if key.void == CANCELLED {
                Void::Cancelled
            } else {
                Void::NeverCounted
            });
            let line = EventLine {
                place: EventPosition {
                    moment: key.moment,
                    arrival: first_arrival + i64::from(key.row),
                },
                occurrence,
                event,
                details: EventDetails { has_local_time, may_be_live, rating, former, void },
                continues_basket: key.basket != 0 && key.basket == last_basket,
            };
            line.write(spool)?;
            last_basket = key.basket;
        }
    }
    Ok(())
}
