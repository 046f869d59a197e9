//! Step 1: from a request, with its ids and JSON, to a query in rows and vectors.

mod event_reader;
mod filters;
mod history;
mod long_history;
mod merchandising;
mod name;
mod opinions;
mod repurchases;
mod request;
mod resolve;
mod stored_events;
mod text_matches;
mod user_histories;

pub use filters::Filters;
pub use history::{
    History, Interaction, LASTING_DECAY, RECENT_DECAY, WeightedRow, faded, latest_opinions,
    mean_vector,
};
#[cfg(test)]
pub use long_history::LongHistory;
pub use merchandising::{Action, CheckedRule, Effect, Merchandising, Rule, time_from};
pub use name::Name;
pub use repurchases::{REPURCHASE_EVENTS, Repurchases};
pub use request::{MAX_IDS, Request, Strategy};
pub use resolve::{Query, ResolvedQuery, Resolver, USUAL_ROW_SETS};
pub use stored_events::{HistoryQuery, SCORED_EVENTS};
pub use text_matches::TextMatches;
pub use user_histories::{UserHistories, UserHistory};
