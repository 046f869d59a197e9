//! Events: the table that stores them by user, and the log that servers follow.

pub(super) mod baskets;
mod browse;
mod event;
pub(super) mod event_log;
pub(super) mod guests;
pub mod links;
mod long_histories;
pub(super) mod ratings;
pub(super) mod refunds;
pub(super) mod rereading;
mod snapshot;
pub(super) mod table;
mod weights;
pub(super) mod write;

#[cfg(test)]
pub(super) use event::MAX_RESPONSE_ID_BYTES;
pub use event::{
    EVENT_FIELDS, Event, MAX_WEIGHT, guest_key, is_guest_key, value_from, weight_from,
};
pub use event_log::{EarlierLike, EventDelta, Links};
pub use long_histories::HistoryMark;
pub use snapshot::EventSnapshot;
pub use table::{EARLIEST, EventPosition, Events, HistoryRow, PAGE_EVENTS, StoredEvent};
pub use weights::EventWeights;
pub use write::{EventRow, FormerIdentity, ImportedEvent, RatedRow, Void};
