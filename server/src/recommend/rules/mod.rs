//! Step 5: blocks, boosts, burials, limits on groups and diversity decide which scored rows are
//! taken. Pins and exploring put further rows between them.

mod affected;
mod boosts;
mod explore;
mod groups;
mod selection;
mod slots;

pub use affected::{AffectedRows, RulesInForce};
pub use explore::Exploration;
pub use selection::Rules;
pub use slots::{Entry, Slots};
