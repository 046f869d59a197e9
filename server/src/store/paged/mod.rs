//! Collections in nameless files that copy on write. A clone costs nothing and stays as it is while
//! the original changes, so it serves as a snapshot.
//!
//! Any write can fail for lack of room, and may then be half done. So write to a clone, and keep
//! that if all went well.

mod array;
mod bits;
mod pages;
mod pool;
mod row_map;

pub use array::PagedArray;
pub use bits::PagedBits;
pub use pages::Pages;
pub use row_map::RowMap;
