//! What is learnt while serving: decayed counts, ages and pairs, and what events add to the tables.

mod clock;
mod item;
mod leaders;
mod state;
mod table;
#[cfg(test)]
mod tests;
mod trend;

pub use item::LiveItem;
pub use state::{Live, LiveEvent, StoredLive};
pub use trend::Trend;
