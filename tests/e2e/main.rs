//! End-to-end tests: each starts the real binary on a data dir of its own.

#![cfg(test)]

mod blend;
mod bundles;
mod changes;
mod commands;
mod encoder;
mod evaluate;
mod events;
mod filters;
mod import;
mod jobs;
mod memory;
mod recommend;
mod rules;
mod service;
mod support;
mod trained;
