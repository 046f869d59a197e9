//! Removes events for good: those of an erased user, and those past the retention. A merge is here
//! too, since it leaves the same kind of tombstone.

mod retention;
pub(super) mod tombstones;
mod users;

pub use tombstones::UserTombstone;
