//! Step 1: from a request, with its ids and JSON, to a query in rows and vectors.

mod filters;
mod history;
mod merchandising;
mod name;
mod repurchases;
mod request;
mod resolve;
mod stored_events;
mod text_matches;

pub use filters::Filters;
pub use history::{
    History, Interaction, LASTING_DECAY, RECENT_DECAY, WeightedRow, faded, latest_opinions,
    mean_vector,
};
pub use merchandising::{Action, CheckedRule, Effect, Merchandising, Rule, time_from};
pub use name::Name;
pub use repurchases::Repurchases;
pub use request::{MAX_IDS, Request, Strategy};
pub use resolve::{Query, ResolvedQuery, Resolver};
pub use stored_events::StoredEvents;
pub use text_matches::TextMatches;
