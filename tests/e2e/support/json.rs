//! Reads JSON so that a missing field fails the test. As an `Option` it would be less than anything.

use serde_json::Value;

pub trait Typed {
    fn number(&self) -> f64;
    fn count(&self) -> u64;
    /// For a comparison that two missing fields would pass.
    fn present(&self) -> &Self;
    /// Whether the field is there, and is null.
    fn has_null(&self, key: &str) -> bool;
}

impl Typed for Value {
    #[track_caller]
    fn number(&self) -> f64 {
        let Some(number) = self.as_f64() else { panic!("not a number: {self}") };
        number
    }

    #[track_caller]
    fn count(&self) -> u64 {
        let Some(count) = self.as_u64() else { panic!("not a count: {self}") };
        count
    }

    #[track_caller]
    fn present(&self) -> &Self {
        assert!(!self.is_null(), "the field is missing");
        self
    }

    fn has_null(&self, key: &str) -> bool {
        self.get(key).is_some_and(Value::is_null)
    }
}
