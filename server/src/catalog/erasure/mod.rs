//! Removes events for good: those of an erased user, and those past the retention.

mod retention;
pub(super) mod tombstones;

pub use tombstones::UserTombstone;
