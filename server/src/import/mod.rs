//! Imports items and events from files.
//!
//! One long transaction would shut out every other writer. So an import first validates all of its
//! input into a spool file, then marks that ready, then applies it in short transactions. It is
//! either refused with nothing changed, or complete in the end, if need be after a crash.

mod digest;
mod download;
mod events;
mod exported_lines;
mod feed;
mod files;
pub mod formats;
mod history;
mod items;
mod placements;
mod progress;
pub mod spelling;
mod spool;
mod startup;
mod tombstones;
mod url;
mod vectors;

pub use download::DownloadLimits;
pub use events::{EventFields, EventImport, ImportedEvents, OptionalField, RatingScale};
pub use feed::{Feed, Refresh, feed_problem};
pub use files::{Files, FirstRow, Quoting, STDIN};
pub use history::ImportRecord;
pub use items::{Import, ImportedItems, split_list};
pub use placements::import_placements;
pub use progress::{OnImportProgress, Phase};
pub use spool::{finish_interrupted, is_under_way, lock_imports};
pub use startup::StartupImport;
pub use tombstones::import_tombstones;
pub use vectors::import_vectors;
