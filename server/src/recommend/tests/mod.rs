//! Whole requests, on small generations whose scores can be worked out by hand.

mod filters;
mod fixture;
mod popular;
mod rules;
mod strategies;
