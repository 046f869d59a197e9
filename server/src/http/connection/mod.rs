//! TCP connections: how many there may be, and how each ends.

mod accept;
mod descriptors;
mod lifetime;
mod rejection;

pub use accept::serve;
pub use descriptors::raise_descriptor_limit;
