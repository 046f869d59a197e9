//! Builds an index in a stated number of bytes.
//!
//! Arrays with an element for every row are mapped files. The heap holds only the graphs of the
//! partitions being built, so the bytes allowed decide their size, not whether the build works.

mod checkpoint;
mod connect;
mod duplicates;
mod encode;
mod finish;
mod freeze;
mod inherit;
mod options;
mod order;
mod partition;
mod passes;
mod refine;
mod row_list;
mod space;
mod writer;

pub use finish::{BuildReport, file_bytes, minimum_build_bytes};
pub use options::BuildOptions;
pub use writer::IndexWriter;
