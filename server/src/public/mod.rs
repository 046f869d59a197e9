//! What stands in for a key when a browser calls: signed tokens, and limits on each caller.
//! docs/reference/public-api.md describes them.

mod address;
mod crawler;
mod limits;
mod rate_limiter;
mod secrets;
mod token;

pub use address::{Network, TrustedProxies};
pub use crawler::is_crawler;
pub use limits::{Limit, Limited, Limits, Rates};
pub use secrets::Secrets;
pub use token::Identity;
