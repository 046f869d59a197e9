//! The catalogue and the events: the only truth about which items exist, and what users did.

mod clicks;
mod erasure;
mod events;
mod intake;
mod items;
pub mod time;

pub use clicks::{DAYS_ON_RECORD, Placement, Placements, Rate};
pub use erasure::UserTombstone;
pub use events::{
    EARLIEST, EVENT_FIELDS, Event, EventDelta, EventPosition, EventWeights, Events, NumberedEvent,
    PAGE_EVENTS, StoredEvent, weight_from,
};
pub use intake::Added;
pub use items::{
    Attributes, Catalog, CatalogState, Item, PAGE_ITEMS, Record, StoredItem, TextFields, Written,
    delete_within, item, no_such_item, put_within, usual_name, without_type,
};
