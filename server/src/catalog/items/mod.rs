//! Items: their attributes and text, and the table that stores them.

mod html;
pub mod item;
mod table;
mod text;
mod text_names;
mod vectors;
mod write;

pub use item::{Attributes, Item, StoredItem};
pub(super) use table::resolve_aliases;
pub use table::{Catalog, CatalogState, PAGE_ITEMS, Record, no_such_item};
pub use text::{TextFields, usual_name, without_type};
pub use text_names::words_of_name;
pub use vectors::{ExportedVector, SentVector, StoredVectors, VECTORS_PER_STATEMENT};
pub use write::{Written, delete_within, put_within};
