//! What item encoders, user encoders and rerankers all work with: a model, its items and a user.

pub(crate) mod history;
mod model;
mod user_embedding;

pub use self::model::{Model, Rows};
pub use self::user_embedding::UserEmbedding;
