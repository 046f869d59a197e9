//! Step 1: from a request, with its ids and JSON, to a query in rows and vectors.

mod filters;
mod history;
mod repurchases;
mod request;
mod resolve;
mod stored_events;

pub use filters::Filters;
pub use history::{
    History, Interaction, LASTING_DECAY, RECENT_DECAY, WeightedRow, faded, latest_opinions,
    mean_vector,
};
pub use repurchases::Repurchases;
pub use request::{Name, Request, Strategy};
pub use resolve::{Query, ResolvedQuery, Resolver};
pub use stored_events::StoredEvents;
