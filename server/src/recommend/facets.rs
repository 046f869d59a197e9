//! Counts the items that pass a filter, and the values that they have for an attribute.

use anyhow::Result;
use serde::Serialize;
use utoipa::ToSchema;

use super::query::Filters;
use super::selector::Selector;
use crate::budget::Reservation;
use crate::serving::{Overlay, ValueCount};
use crate::store::RowSet;

#[derive(Serialize, ToSchema)]
pub struct Facets {
    /// Those that pass the filter, and the server's own.
    items: usize,
    /// Their values of the attribute, the commonest first.
    values: Vec<ValueCount>,
    /// False if they have more values than these.
    complete: bool,
}

/// This blocks. `memory` grows by the size of the answer.
pub fn count(
    selector @ Selector { overlay, .. }: Selector,
    filters: &Filters,
    attribute: Option<&str>,
    limit: usize,
    memory: &mut Reservation,
) -> Result<Facets> {
    let _sets =
        memory.beside((2 + filters.row_sets() as u64) * RowSet::bytes_for(overlay.rows()))?;
    let passing = filters.passing(selector, memory);
    let (values, complete) = match attribute {
        Some(attribute) => {
            memory.grow(Overlay::value_bytes(limit))?;
            overlay.common_values(attribute, &passing, limit)?
        }
        None => (Vec::new(), true),
    };
    Ok(Facets { items: passing.count(), values, complete })
}
