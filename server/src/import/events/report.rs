//! Says which column gave each field, and which gave none.

use anyhow::Result;

use super::ImportedEvents;
use super::layout::{Layout, MOST_LISTED_COLUMNS};
use super::parser::RowParser;
use super::table::{Column, Table};

/// So many cancelled lines are no surprise in a file of any length.
const FEW_ROWS: u64 = 10;

pub fn report_columns(
    table: &Table,
    layout: &Layout,
    parser: &RowParser,
    imported: &mut ImportedEvents,
) -> Result<()> {
    let is_needed = |column: &&Column| parser.needed.contains(&column.at);
    let items = layout.items.iter().map(|item| item.column);
    let is_series = items.clone().all(|column| column.name.number.is_some());
    let quantities = layout.money.iter().flat_map(|money| money.quantities());
    let weights = &layout.weights;
    let fields = [
        ("user", " or ", Vec::from_iter(layout.users.columns().filter(is_needed))),
        match is_series {
            true => ("item", " and ", items.collect()),
            false => ("item", " or ", items.filter(is_needed).collect()),
        },
        ("time", " and ", layout.time.iter().flat_map(|time| time.columns()).collect()),
        ("type", "", Vec::from_iter(layout.kind)),
        ("weight", "", Vec::from_iter(weights.weight.or(weights.label))),
        ("basket", "", Vec::from_iter(layout.basket)),
        ("id", "", Vec::from_iter(layout.id)),
        ("recommendation_id", "", Vec::from_iter(layout.recommendation_id)),
        ("rating", "", Vec::from_iter(weights.used_rating())),
        ("status", " or ", layout.statuses.columns().chain(quantities).filter(is_needed).collect()),
    ];
    let mut is_used = vec![false; table.columns.len()];
    for (field, between, columns) in fields.iter().filter(|(.., columns)| !columns.is_empty()) {
        let names = Vec::from_iter(columns.iter().map(|column| &*column.name.text));
        imported.fields.insert((*field).into(), names.join(between).into());
        columns.iter().for_each(|column| is_used[column.at] = true);
    }
    let mut values = Vec::new();
    for columns in &parser.values {
        values.extend(columns.report()?.filter(|report| !values.contains(report)));
        imported.warnings.extend(columns.warning());
        columns.used().for_each(|column| is_used[column.at] = true);
    }
    imported
        .fields
        .extend((!values.is_empty()).then(|| ("value".into(), values.join(" or ").into())));
    imported.warnings.extend(layout.warnings.iter().cloned());
    let cancelling = layout.statuses.columns().find(is_needed);
    let are_most = imported.cancelled > imported.rows.max(FEW_ROWS);
    imported.warnings.extend(layout.statuses.warning(cancelling, are_most));
    imported.warnings.extend((parser.parts > 0).then(|| {
        format!(
            "{} lines are left out, since each is a part of another line of its order",
            parser.parts
        )
    }));

    let unused = table.columns.iter().filter(|column| !is_used[column.at]);
    let unused = unused.map(|column| column.name.text.clone()).take(MOST_LISTED_COLUMNS);
    let new = Vec::from_iter(unused.filter(|name| !imported.unused_columns.contains(name)));
    imported.unused_columns.extend(new);
    Ok(())
}
