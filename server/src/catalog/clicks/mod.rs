//! How often each placement was served and clicked.

mod placements;
mod recommendation_id;

pub use placements::{DAYS_ON_RECORD, Placement, Placements, Rate};
pub(super) use recommendation_id::credit;
