//! What a model may know about the user of a request, beside the history.

use crate::Fields;

#[derive(Clone, Default)]
pub struct UserFeatures {
    /// The XXH3 hash of the user's id.
    pub(crate) user: Option<u64>,
    pub(crate) fields: Fields,
    /// Whether the request's `context` gave any of the fields.
    pub(crate) has_context: bool,
}
