//! What every kind of job works with: its resources, its device, the events, and its report.

mod context;
mod device;
mod estimate;
mod histories;
mod progress;
mod report;
mod stage;
mod training;

pub use context::JobContext;
pub use progress::Progress;
pub use report::{MOST_LISTED_ITEMS, PictureReport, Report, UnencodedItem};
pub use stage::{PlannedStage, Stage};
