//! What placements served, and what came of it: clicks, purchases and the outcomes of experiments.
//!
//! `counter` takes responses and `attribution`, with `purchases` and `credits`, takes events.
//! Both write the tables of `sums`,
//! `placement_users`, `experiment_users` and `trials`, which `report` reads.

mod attribution;
mod browser_values;
mod counter;
mod credits;
mod experiment_users;
mod placement_users;
mod purchases;
mod recommendation_id;
mod removal;
mod report;
mod sums;
#[cfg(test)]
mod tests;
mod trials;

pub(super) use attribution::Attribution;
pub use browser_values::trust_browser_values;
pub use counter::{Counter, Served};
pub use experiment_users::{ArmId, ArmSums, Split};
pub use purchases::ATTRIBUTION_DAYS;
pub use removal::forget_old;
pub(super) use removal::{expire_users, take_user};
pub use report::{PlacementReport, Rate, wilson};
pub use sums::DAYS_ON_RECORD;
pub use trials::{Trial, Trials};
