//! What requests are answered from: a generation plus the changes since it was built.

mod background;
mod feed;
pub mod integrity;
mod kept;
mod loader;
mod manager;
mod open;
mod overlay;
mod pictures;
mod position;
mod repeat;
mod searcher;
mod vectors;
mod versioned;

pub use background::keep_current;
pub use manager::GenerationManager;
pub use overlay::names::Names;
pub use overlay::spaces::{SpaceVector, SpaceView};
pub use overlay::values::ValueCount;
pub use overlay::{Counts, Overlay};
pub use position::{let_server_catch_up, wait_for_server};
pub use repeat::repeat;
pub use searcher::Searcher;
