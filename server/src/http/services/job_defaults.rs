//! The server's own settings for a re-index.

use crate::behavior::EventChoice;
use crate::inference::ModelChoice;

/// A re-index takes these unless it names a model.
pub struct JobDefaults {
    pub model: ModelChoice,
    pub events: EventChoice,
}
