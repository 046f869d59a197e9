//! The type in which a graph multiplies its matrices.

use std::str::FromStr;

use serde::de::IntoDeserializer;
use serde::de::value::Error as ParseError;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Precision {
    Int8,
    Fp16,
    Fp32,
}

impl FromStr for Precision {
    type Err = ParseError;

    fn from_str(name: &str) -> Result<Self, ParseError> {
        Self::deserialize(name.into_deserializer())
    }
}

impl std::fmt::Display for Precision {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.serialize(formatter)
    }
}
