//! What a model is told about an item or a user.

/// The fields of an item or a user, in their given order.
pub type Fields = serde_json::Map<String, serde_json::Value>;
