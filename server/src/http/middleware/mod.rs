//! What a request passes on its way to a route.

pub mod admit;
pub mod authorize;
pub mod cors;
pub mod loopback;
pub mod observe;
pub mod unread_body;
