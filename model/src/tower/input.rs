//! One row of a batch: the numbers for each input of a graph, before they are padded.

use serde_json::Value;

use super::recipe::{Token, text_of};
use crate::bundle::{GraphSpec, InputSource, InputSpec};
use crate::stored::hash;
use crate::{BundleTables, Error, Fields, Result, UserFeatures};

/// The inputs are in the order of their names. An `f64` holds any id and any Unix time exactly.
#[derive(Clone)]
pub struct TowerInput {
    pub cells: Vec<Vec<f64>>,
    pub tokens: usize,
    pub steps: usize,
}

/// An item of a history.
pub struct HistoryStep<'a> {
    pub vector: &'a [f32],
    pub weight: f64,
    /// Only those that `history-field` inputs read.
    pub fields: Fields,
}

/// The data that a tower's inputs can be bound to.
#[derive(Default)]
pub struct InputSources<'a> {
    pub tokens: &'a [Token],
    pub steps: &'a [HistoryStep<'a>],
    pub user_features: Option<&'a UserFeatures>,
    pub item: Option<&'a Fields>,
    pub item_vector: &'a [f32],
    pub item_bias: f32,
    pub user_vector: &'a [f32],
    pub user_state: &'a [f32],
}

impl InputSources<'_> {
    /// Without `tables`, no vocabulary knows any token.
    pub fn tower_input(&self, spec: &GraphSpec, tables: Option<&BundleTables>) -> TowerInput {
        let cells = spec.inputs.values().map(|input| self.cells(input, tables)).collect();
        TowerInput { cells, tokens: self.tokens.len(), steps: self.steps.len() }
    }

    fn cells(&self, input: &InputSpec, tables: Option<&BundleTables>) -> Vec<f64> {
        let of_tokens =
            |part: fn(&Token) -> u32| self.tokens.iter().map(|t| part(t).into()).collect();
        let widen = |numbers: &[f32]| Vec::from_iter(numbers.iter().map(|&x| f64::from(x)));
        let name = input.name.as_deref().unwrap_or_default();
        let field = |fields: Option<&Fields>| input.cells(fields.and_then(|f| f.get(name)), tables);
        match input.source {
            InputSource::TokenIds => of_tokens(|token| token.id),
            InputSource::TokenMask => of_tokens(|_| 1),
            InputSource::TokenTypes => of_tokens(|token| token.kind),
            InputSource::TokenItems => of_tokens(|token| token.item),
            InputSource::TokenPositions => (0..self.tokens.len()).map(|at| at as f64).collect(),
            InputSource::HistoryVectors => {
                self.steps.iter().flat_map(|step| widen(step.vector)).collect()
            }
            InputSource::HistoryMask => vec![1.0; self.steps.len()],
            InputSource::HistoryWeights => self.steps.iter().map(|step| step.weight).collect(),
            InputSource::HistoryLength => vec![self.steps.len() as f64],
            InputSource::HistoryField => {
                self.steps.iter().flat_map(|s| field(Some(&s.fields))).collect()
            }
            InputSource::ItemField => field(self.item),
            InputSource::UserField => {
                match self.user_features.and_then(|user_features| user_features.user) {
                    Some(user) if name == "id" && input.vocabulary.is_some() => {
                        input.padded([input.token(user, tables)].into_iter())
                    }
                    _ => field(self.user_features.map(|user_features| &user_features.fields)),
                }
            }
            InputSource::ItemVector => widen(self.item_vector),
            InputSource::ItemBias => vec![self.item_bias.into()],
            InputSource::UserVector => widen(self.user_vector),
            InputSource::UserState => widen(self.user_state),
        }
    }
}

impl InputSpec {
    /// An item's odd value counts as missing, but a request's is an error, since its sender can fix it.
    pub(crate) fn check_context(&self, name: &str, value: &Value) -> Result<()> {
        let (fits, expected): (fn(&Value) -> bool, _) = match self.vocabulary {
            Some(_) => (|value| !value.is_object() && !value.is_array(), "a token"),
            None => (|value| value.is_null() || number(value).is_some(), "a number"),
        };
        let takes_list = self.length.is_some();
        if elements(value).iter().all(fits) && (takes_list || !value.is_array()) {
            return Ok(());
        }
        let or_list = if takes_list { " or a list of them" } else { "" };
        Err(Error::Request(format!("context.{name} must be {expected}{or_list}")))
    }

    fn cells(&self, value: Option<&Value>, tables: Option<&BundleTables>) -> Vec<f64> {
        let cell = |value: &Value| match (value, &self.vocabulary) {
            (Value::Null, _) => self.missing,
            (_, Some(_)) => self.token(hash(&text_of(value)), tables),
            (_, None) => number(value).unwrap_or(self.missing),
        };
        let values = value.map(elements).filter(|values| !values.is_empty());
        self.padded(values.unwrap_or(&[Value::Null]).iter().map(cell))
    }

    fn token(&self, token: u64, tables: Option<&BundleTables>) -> f64 {
        let known = tables.zip(self.vocabulary.as_ref());
        let line = known.and_then(|(tables, vocabulary)| tables.token(vocabulary, token));
        line.map_or(self.missing, |line| line as f64)
    }

    fn padded(&self, cells: impl Iterator<Item = f64>) -> Vec<f64> {
        cells.chain(std::iter::repeat(0.0)).take(self.length.unwrap_or(1)).collect()
    }
}

fn elements(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

fn number(value: &Value) -> Option<f64> {
    let number = match value {
        Value::Bool(flag) => Some(f64::from(*flag)),
        Value::String(text) => text.trim().parse().ok(),
        other => other.as_f64(),
    };
    number.filter(|&number| (number as f32).is_finite())
}
