//! What an import prints: its progress, and then its summary.

use std::sync::Arc;

use bytesize::ByteSize;

use crate::catalog::Written;
use crate::cli::output::{Meter, plain};
use crate::import::{ImportedEvents, ImportedItems, OnImportProgress, Phase};

pub fn describe_items(imported: &ImportedItems) -> String {
    let ImportedItems { rows, items, written: Written { added, replaced, unchanged, .. }, .. } =
        imported;
    let stored = format!("{added} added, {replaced} replaced, {unchanged} unchanged");
    let outcome = outcome(imported.skipped_rows, imported.dry_run, stored);
    let text = if imported.text_fields.is_empty() {
        "none found".into()
    } else {
        imported.text_fields.join(", ")
    };
    let id = imported.id_field.as_deref().unwrap_or_default();
    let aliases = imported
        .alias_field
        .as_ref()
        .map(|field| format!("; aliases: {field}"))
        .unwrap_or_default();
    let deleted = match imported.deleted {
        0 => String::new(),
        count => {
            format!(", {count} {}", if imported.dry_run { "would be deleted" } else { "deleted" })
        }
    };
    let summary = format!(
        "{items} items from {rows} rows{outcome}{deleted} (id: {id}; text: {text}{aliases})"
    );
    let preview =
        imported.preview.iter().map(|item| serde_json::Value::from(item.clone()).to_string());
    Vec::from_iter(preview.chain([summary]).map(|line| plain(&line))).join("\n")
}

pub fn describe_events(imported: &ImportedEvents) -> String {
    let ImportedEvents { rows, users, added, duplicates, unused_columns, .. } = imported;
    let mut stored = format!("{added} added, {duplicates} stored already");
    if imported.corrected > 0 {
        stored += &format!(", {} corrected", imported.corrected);
    }
    if imported.removed > 0 {
        stored += &format!(", {} removed", imported.removed);
    }
    for (count, reason) in [
        (imported.erased, "their users were erased"),
        (imported.expired, "they are past --event-retention"),
    ] {
        if count > 0 {
            stored += &format!(", {count} left out since {reason}");
        }
    }
    let outcome = outcome(imported.skipped_rows, imported.dry_run, stored);
    let used = imported
        .fields
        .iter()
        .map(|(field, column)| format!("{field}: {}", column.as_str().unwrap_or_default()));
    let unused =
        (!unused_columns.is_empty()).then(|| format!("not used: {}", unused_columns.join(", ")));
    let fields = Vec::from_iter(used.chain(unused)).join("; ");
    let guests = match imported.events_of_guests {
        0 => String::new(),
        count => format!(" ({count} in guests' orders)"),
    };
    let mut summary = format!("{rows} events of {users} users{guests}{outcome} ({fields})");
    let left_out = [
        (imported.cancelled, "lines of cancelled orders"),
        (imported.returned, "returns"),
        (imported.without_user, "rows of guests that have no basket (see --guest-id)"),
        (imported.without_item, "rows that name no item"),
    ];
    let left_out = left_out.iter().filter(|(count, _)| *count > 0);
    let left_out = Vec::from_iter(left_out.map(|(count, what)| format!("{count} {what}")));
    if !left_out.is_empty() {
        summary += &format!(". Left out: {}", left_out.join(", "));
    }
    for ratings in &imported.ratings {
        let (scale, likes, dislikes) = (&ratings.scale, ratings.likes, ratings.dislikes);
        summary += &format!(
            ". Ratings on the scale {scale} gave {likes} likes, and {dislikes} dislikes below its middle"
        );
    }
    if imported.corrected + imported.removed > 0 {
        summary += ". Run `nextup reindex --full` to learn from the corrected events";
    }
    let preview = imported.preview.iter().filter_map(|event| serde_json::to_string(event).ok());
    Vec::from_iter(preview.chain([summary]).map(|line| plain(&line))).join("\n")
}

fn outcome(skipped_rows: u64, dry_run: bool, stored: String) -> String {
    let skipped =
        if skipped_rows > 0 { format!(", {skipped_rows} bad rows skipped") } else { String::new() };
    format!("{skipped}: {}", if dry_run { "nothing was stored" } else { &stored })
}

pub fn show_import() -> OnImportProgress {
    let meter = Meter::new();
    Arc::new(move |phase, done, total| {
        let (label, detail) = match phase {
            Phase::Downloading => ("downloading", ByteSize(done).to_string()),
            Phase::Reading => ("reading", ByteSize(done).to_string()),
            Phase::Merging => ("merging", format!("{done} rows")),
            Phase::Sending => ("sending", ByteSize(done).to_string()),
            Phase::Storing => ("storing", ByteSize(done).to_string()),
        };
        meter.show(label, total.map_or(0.0, |total| done as f64 / total.max(1) as f64), detail);
    })
}
