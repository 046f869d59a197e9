//! Step 5: boosts, limits on groups and diversity decide which scored rows are taken.

mod boosts;
mod groups;
mod selection;

pub use selection::Rules;
