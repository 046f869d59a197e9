//! The HTTP API. docs/api.md describes the routes.
//!
//! A request passes `connection`, `middleware` and then one handler of `routes`. A handler extracts
//! only the parts of the [`AppState`] that it needs.

mod access;
mod body;
mod connection;
mod middleware;
mod openapi;
mod paging;
mod problem;
mod route;
mod router;
mod routes;
mod services;
mod state;

pub use access::{Access, Keys};
pub use connection::{raise_descriptor_limit, serve};
pub use middleware::cors::Origin;
pub use route::Route;
pub use router::router;
pub use routes::routes;
pub use services::{Gate, GateSettings, JobDefaults, MemoryMonitor, Readiness};
pub use state::{AppState, Components};
