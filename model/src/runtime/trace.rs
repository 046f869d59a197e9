//! Which provider runs each operator, from ONNX Runtime's own profile.
//!
//! A provider that has loaded may still leave to the CPU the operators that it has no kernel for.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::{Error, Result};

const CPU_PROVIDER: &str = "CPUExecutionProvider";
/// Shapes and other small results are rightly worked out on the CPU.
const MOST_SHAPE_BYTES: u64 = 64;

#[derive(Debug, Default, Serialize)]
pub struct NodePlacement {
    /// The kinds of operator, by the name of the provider.
    pub operators: BTreeMap<String, BTreeSet<String>>,
    /// Those that the CPU ran on more than a shape.
    pub computed_on_cpu: BTreeSet<String>,
}

#[derive(Deserialize)]
struct TraceEvent {
    #[serde(default)]
    args: Arguments,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Arguments {
    provider: Option<String>,
    op_name: String,
    output_size: String,
}

pub fn placement_in(profile: &Path) -> Result<NodePlacement> {
    let json = std::fs::read(profile).map_err(Error::io(profile))?;
    let events: Vec<TraceEvent> =
        serde_json::from_slice(&json).map_err(|error| Error::invalid(profile, error))?;
    let mut placement = NodePlacement::default();
    for TraceEvent { args: Arguments { provider, op_name, output_size } } in events {
        let Some(provider) = provider else { continue };
        if provider == CPU_PROVIDER && output_size.parse().unwrap_or(u64::MAX) > MOST_SHAPE_BYTES {
            placement.computed_on_cpu.insert(op_name.clone());
        }
        placement.operators.entry(provider).or_default().insert(op_name);
    }
    Ok(placement)
}
