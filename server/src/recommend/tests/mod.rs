//! Whole requests, on small generations whose scores can be worked out by hand.

mod explore;
mod filters;
mod fixture;
mod long_histories;
mod placements;
mod popular;
mod rules;
mod snapshots;
mod strategies;
mod words;
