//! Figures about the stored data. Reading one takes the same time however much is stored.

mod census;
mod coverage;
#[cfg(test)]
mod tests;
mod totals;
mod unknown;

pub use census::{Census, CensusTaker};
pub use coverage::{Coverage, RecommendedItems};
pub use totals::TotalsSample;
pub use unknown::UnknownShare;
