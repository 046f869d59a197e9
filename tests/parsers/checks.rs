//! What must hold of each parser for any input. The property tests and the fuzz targets share it.

use std::path::Path;
use std::sync::Arc;

use jiff::Timestamp;
use nextup::catalog::{Attributes, EventWeights, Item, TextFields, time};
use nextup::filter::{Parser, cells_of};
use nextup::import::formats::ReadContext;
use nextup::import::spelling::{Convention, amount, date};
use nextup::import::{Files, split_list};

/// Starts a file of a folder, in input that stands for one. Its name is the rest of the line.
const NEXT_PART: u8 = 0x1c;

/// The good rows of a file in any format, or of a folder, up to its first fatal error.
pub fn rows(content: &[u8]) -> Vec<Attributes> {
    let Ok(folder) = tempfile::tempdir() else { return Vec::new() };
    let (path, mut rows, mut last) = (folder.path().join("file"), Vec::new(), (String::new(), 0));
    match content {
        [NEXT_PART, parts @ ..] => write_folder(&path, parts),
        _ => assert!(std::fs::write(&path, content).is_ok()),
    }
    let reading = ReadContext {
        files: &Files { memory_bytes: 1 << 20, ..Files::default() },
        is_header: &|names| names.contains(&"id"),
        keeps_local_times: true,
        pages: Default::default(),
        folder: folder.path(),
        progress: &(Arc::new(|_, _, _| ()) as _),
    };
    _ = reading.rows(&path, &mut |part, row| {
        let place = (part.to_owned(), row.line);
        assert!(row.line > 0 && place >= last);
        last = place;
        rows.extend(row.values);
        Ok(())
    });
    for cell in rows.iter().flat_map(Attributes::values).filter_map(|value| value.as_str()) {
        split_list(cell);
    }
    for item in rows.iter().filter_map(|row| Item::from_object(row.clone()).ok()) {
        TextFields::default().text_of(&item);
        let stored = item.clone().stored().map(|stored| Item::from_stored(&stored.json).ok());
        assert!(stored.is_err() || stored.is_ok_and(|read| read == Some(item)));
    }
    rows
}

/// Each part is in a folder of its own, whose name has no character that could lead out of it.
fn write_folder(path: &Path, parts: &[u8]) {
    for (number, part) in parts.split(|&byte| byte == NEXT_PART).take(8).enumerate() {
        let (name, content) =
            part.split_at(part.iter().position(|&byte| byte == b'\n').unwrap_or(0));
        let is_safe = |c: &char| c.is_ascii_alphanumeric() || "=%_-".contains(*c);
        let name =
            String::from_iter(name.iter().map(|&byte| char::from(byte)).filter(is_safe).take(64));
        let folder = path.join(name);
        assert!(std::fs::create_dir_all(&folder).is_ok());
        assert!(
            std::fs::write(
                folder.join(format!("{number}.part")),
                content.get(1..).unwrap_or_default()
            )
            .is_ok()
        );
    }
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
