//! What a request passes on its way to a route.

pub mod cors;
pub mod keys;
mod loopback;
pub mod observe;
