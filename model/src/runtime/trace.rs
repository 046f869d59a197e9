//! Which provider runs each operator, from ONNX Runtime's own profile.
//!
//! A provider that has loaded may still leave to the CPU the operators that it has no kernel for.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde::Deserialize;

use crate::{Error, Result};

/// The kinds of operator, by the name of the provider.
pub type Operators = BTreeMap<String, BTreeSet<String>>;

#[derive(Deserialize)]
struct Event {
    #[serde(default)]
    args: Arguments,
}

#[derive(Default, Deserialize)]
struct Arguments {
    provider: Option<String>,
    op_name: Option<String>,
}

pub fn operators_in(profile: &Path) -> Result<Operators> {
    let json = std::fs::read(profile).map_err(Error::io(profile))?;
    let events: Vec<Event> =
        serde_json::from_slice(&json).map_err(|error| Error::invalid(profile, error))?;
    let mut operators = Operators::new();
    for (provider, operator) in
        events.into_iter().filter_map(|e| e.args.provider.zip(e.args.op_name))
    {
        operators.entry(provider).or_default().insert(operator);
    }
    Ok(operators)
}
