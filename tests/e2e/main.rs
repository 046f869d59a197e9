//! End-to-end tests: each starts the real binary on a data dir of its own.

#![cfg(test)]

mod blend;
mod bundles;
mod changes;
mod clicks;
mod commands;
mod crashes;
mod encoder;
mod evaluate;
mod events;
mod faults;
mod feeds;
mod filters;
mod formats;
mod gpu;
mod import;
mod inheritance;
mod jobs;
mod live;
mod long_histories;
mod memory;
mod overload;
mod pictures;
mod placements;
mod public;
mod recommend;
mod service;
mod support;
mod tombstones;
mod trained;
mod training;
mod vectors;
mod web;
mod widgets;
