//! A vector index that lives in flat, memory-mapped files.
//!
//! [`IndexWriter`] takes one vector a row and builds a graph over them within a stated number of
//! bytes. [`Index`] maps the result and searches it. Rows are plain numbers: ids belong to the
//! caller.

mod build;
mod codes;
mod effort;
mod error;
mod files;
mod filter;
mod graph;
mod index;
pub mod kernel;
mod limits;
pub mod mapped;
mod recall;
pub mod row_table;
mod scan;
mod search;
mod signs;
mod sketch;
mod top;
mod walk;
mod whitening;

pub use build::{BuildOptions, BuildReport, IndexWriter, file_bytes, minimum_build_bytes};
pub use effort::{Beam, Effort};
pub use error::{Error, Result};
pub use files::Metric;
pub use filter::RowFilter;
pub use index::{Index, PageCache, graph_bytes};
pub use limits::MAX_DIM;
use limits::NO_ROW;
pub use recall::{BeamTuning, Probe, recall};
pub use top::{Hit, Shortlist, Top};
pub use whitening::Whitening;
