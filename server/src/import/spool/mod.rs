//! The spool: an import's validated rows, one a line, and how they are applied to the database.

mod apply;
mod batch;
mod event_line;
mod local;
mod shared;
mod store;

pub use apply::{SPOOL, commit, finish_interrupted, is_under_way, lock_imports};
pub use batch::SpoolKind;
pub use event_line::{EventDetails, EventLine, Rating, event_from, weighted};
