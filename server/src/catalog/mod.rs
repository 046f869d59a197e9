//! Items, events and clicks in the database. Everything else is derived from them.

mod clicks;
mod demo_mark;
mod erasure;
mod events;
mod ingest;
mod items;
mod statistics;
#[cfg(test)]
mod tests;
pub mod time;
mod user_hash;

pub use clicks::{
    ATTRIBUTION_DAYS, ArmId, ArmSums, Counter, DAYS_ON_RECORD, PlacementReport, Rate, Served,
    Split, Trial, Trials, forget_old, trust_browser_values, wilson,
};
pub use demo_mark::{is_demo, mark_as_demo};
pub use erasure::UserTombstone;
pub use events::{
    EARLIEST, EVENT_FIELDS, EarlierLike, Event, EventDelta, EventPosition, EventRow, EventSnapshot,
    EventWeights, Events, FormerIdentity, HistoryMark, HistoryRow, ImportedEvent, Links,
    MAX_WEIGHT, PAGE_EVENTS, RatedRow, StoredEvent, Void, guest_key, is_guest_key, links,
    value_from, weight_from,
};
pub use ingest::{Added, LiveCall};
pub use items::{
    Attributes, Catalog, CatalogState, ExportedVector, Item, PAGE_ITEMS, Record, SentVector,
    StoredItem, StoredVectors, TextFields, VECTORS_PER_STATEMENT, Written, delete_within, item,
    no_such_item, put_within, usual_name, without_type, words_of_name,
};
pub use statistics::{Census, CensusTaker, Coverage, TotalsSample, UnknownShare};
