//! What handlers call where a route takes more than one call to a lower layer.

mod event_writer;
mod gate;
mod item_writer;
mod job_defaults;
mod logins;
mod memory_monitor;
mod overview;
mod readiness;
mod recommendations;

pub use event_writer::EventWriter;
pub use gate::{Caller, Gate, GateSettings};
pub use item_writer::ItemWriter;
pub use job_defaults::JobDefaults;
pub use logins::Logins;
pub use memory_monitor::{MemoryMonitor, Sample};
pub use overview::{InstallationState, Overview, Totals};
pub use readiness::Readiness;
pub use recommendations::Recommendations;
