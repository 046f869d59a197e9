//! End-to-end tests: each starts the real binary on a data dir of its own.

#![cfg(test)]

mod changes;
mod commands;
mod encoder;
mod import;
mod jobs;
mod memory;
mod recommend;
mod service;
mod support;
