//! Step 6: from the ranking to the response.

mod assemble;
mod explain;
mod response;

pub use assemble::{Page, RankedList};
pub use response::{Recommended, Response, Source};
