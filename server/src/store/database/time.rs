//! The database holds times as Unix milliseconds.

use jiff::Timestamp;

pub fn now_millis() -> i64 {
    Timestamp::now().as_millisecond()
}

pub fn timestamp(millis: i64) -> Timestamp {
    Timestamp::from_millisecond(millis).unwrap_or_default()
}
