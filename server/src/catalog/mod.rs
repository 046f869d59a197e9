//! Items, events and clicks in the database. Everything else is derived from them.

mod clicks;
mod erasure;
mod events;
mod ingest;
mod items;
#[cfg(test)]
mod tests;
pub mod time;

pub use clicks::{DAYS_ON_RECORD, Placement, Placements, Rate};
pub use erasure::UserTombstone;
pub use events::{
    EARLIEST, EVENT_FIELDS, Event, EventDelta, EventPosition, EventRow, EventSnapshot,
    EventWeights, Events, ImportedEvent, MAX_WEIGHT, PAGE_EVENTS, RatedRow, StoredEvent,
    weight_from,
};
pub use ingest::Added;
pub use items::{
    Attributes, Catalog, CatalogState, Item, PAGE_ITEMS, Record, StoredItem, TextFields, Written,
    delete_within, item, no_such_item, put_within, usual_name, without_type,
};
