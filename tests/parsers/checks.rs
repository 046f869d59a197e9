//! What must hold of each parser for any input. The property tests and the fuzz targets share it.

use std::sync::Arc;

use jiff::Timestamp;
use nextup::catalog::{Attributes, EventWeights, Item, TextFields, time};
use nextup::filter::{Parser, cells_of};
use nextup::import::Files;
use nextup::import::formats::ReadContext;
use nextup::import::spelling::{Convention, amount, date};

/// The good rows of a file in any format, up to its first fatal error.
pub fn rows(content: &[u8]) -> Vec<Attributes> {
    let Ok(folder) = tempfile::tempdir() else { return Vec::new() };
    let (path, mut rows, mut last_line) = (folder.path().join("file"), Vec::new(), 0);
    assert!(std::fs::write(&path, content).is_ok());
    let reading = ReadContext {
        files: &Files { memory_bytes: 1 << 20, ..Files::default() },
        is_header: &|names| names.contains(&"id"),
        keeps_local_times: true,
        folder: folder.path(),
        progress: &(Arc::new(|_, _, _| ()) as _),
    };
    _ = reading.rows(&path, &mut |row| {
        assert!(row.line >= std::mem::replace(&mut last_line, row.line).max(1));
        rows.extend(row.values);
        Ok(())
    });
    for item in rows.iter().filter_map(|row| Item::from_object(row.clone()).ok()) {
        TextFields::default().text_of(&item);
        let stored = item.clone().stored().map(|stored| Item::from_stored(&stored.json).ok());
        assert!(stored.is_err() || stored.is_ok_and(|read| read == Some(item)));
    }
    rows
}

/// Whatever is read as an amount or a date reads the same once it is written plainly.
pub fn spellings(cell: &str) {
    for convention in [None, Some(Convention::PointOrDay), Some(Convention::CommaOrMonth)] {
        if let Some(number) = amount(cell).and_then(|found| found.readings.under(convention)) {
            assert!(number.as_f64().is_some_and(f64::is_finite));
        }
        if let Some(iso) = date(cell, true).and_then(|readings| readings.under(convention)) {
            assert!(time::date(&iso).is_some());
            assert_eq!(date(&iso, false).and_then(|readings| readings.under(None)), Some(iso));
        }
    }
    time::relative(cell, Timestamp::UNIX_EPOCH);
    _ = cell.parse::<EventWeights>();
}

/// A filter and its negation never agree.
pub fn filter(json: &[u8]) {
    let Ok(filter) = serde_json::from_slice::<serde_json::Value>(json) else { return };
    let item = Item::from_stored(r#"{"id":"a","price":[1,2.5],"added":"2026-01-31","sale":true}"#);
    let cells = item.map(|item| cells_of(&item)).unwrap_or_default();
    let holds = |filter| {
        Parser::new(Timestamp::UNIX_EPOCH, None)
            .parse("filter", &filter)
            .map(|parsed| parsed.holds_for(&cells))
    };
    if let (Ok(negated), Ok(plain)) = (holds(serde_json::json!({"$not": filter})), holds(filter)) {
        assert_ne!(plain, negated);
    }
}
