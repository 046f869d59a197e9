//! Events: the table that stores them by user, and the log that servers follow.

mod event;
mod event_log;
mod table;

pub use event::{EVENT_FIELDS, Event, EventWeights, weight_from};
pub use event_log::EventDelta;
pub(super) use event_log::record;
pub use table::{EARLIEST, EventPosition, Events, NumberedEvent, PAGE_EVENTS, StoredEvent};
pub(super) use table::{ROWS, insert, number, select, stored, take_arrivals};
