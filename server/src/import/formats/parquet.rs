//! Parquet, row by row. One page and the dictionary of each column are held.

use std::cell::Cell;
use std::fs::File;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

use anyhow::{Context, Result, anyhow, bail};
use jiff::Timestamp;
use parquet::basic::{ConvertedType, LogicalType, TimeUnit, Type};
use parquet::file::reader::{FileReader, RowGroupReader, SerializedFileReader};
use parquet::record::reader::TreeBuilder;
use parquet::record::{Field, Row as Record};
use parquet::schema::types::ColumnDescriptor;
use serde_json::Value;

use super::context::too_large;
use super::range_index::RangeIndex;
use super::{OnRow, ReadContext, Row, Typing};
use crate::catalog::Attributes;
use crate::error::quoted;

/// Each column is read this many values ahead.
const BATCH: usize = 32;
/// A page as it is stored and unpacked, and the dictionary.
const PAGES_HELD: u64 = 3;

/// The last instant, a day before the 9999-12-31 that stands for never.
const LAST_SECOND: i64 = 253_402_207_200;
const DAMAGED: &str = "it is not a Parquet file that can be read";

pub fn read(file: File, context: &ReadContext, take: OnRow) -> Result<()> {
    let memory_bytes = context.files.memory_bytes;
    let reader = guarded(|| SerializedFileReader::new(file))?;
    let schema = reader.metadata().file_metadata().schema_descr_ptr();
    let (mut nanoseconds, mut local_times) = (Vec::new(), Vec::new());
    for column in schema.columns() {
        if column.converted_type() == ConvertedType::INTERVAL {
            bail!("the column {} holds intervals, which are no attribute", quoted(column.name()));
        }
        if matches!(column.logical_type_ref(), Some(LogicalType::Timestamp(time)) if time.unit == TimeUnit::NANOS)
        {
            nanoseconds.push(column.name());
        }
        if context.keeps_local_times && has_local_times(column) {
            local_times.push(column.path().parts());
        }
    }
    let (mut line, index) = (0, RangeIndex::of(reader.metadata().file_metadata()));
    for number in 0..reader.num_row_groups() {
        let group = guarded(|| reader.get_row_group(number))?;
        if guarded(|| held_bytes(&*group))? > memory_bytes {
            return Err(too_large("its columns' pages take", memory_bytes));
        }
        let mut records =
            guarded(|| TreeBuilder::new().with_batch_size(BATCH).as_iter(schema.clone(), &*group))?;
        while let Some(record) =
            guarded(|| records.next().transpose()).with_context(|| format!("row {}", line + 1))?
        {
            let mut values = object(&record, &nanoseconds);
            if let (Ok(values), Some(index)) = (&mut values, &index) {
                index.add_to(values, line);
            }
            line += 1;
            let values = values.map(|values| without_offsets(values, &local_times));
            take(Row { line, typing: Typing::Columns, values })?;
        }
    }
    Ok(())
}

/// The old INT96 type does not say which it holds.
fn has_local_times(column: &ColumnDescriptor) -> bool {
    match column.logical_type_ref() {
        Some(LogicalType::Timestamp(time)) => !time.is_adjusted_to_u_t_c,
        _ => column.physical_type() == Type::INT96,
    }
}

fn without_offsets(mut values: Attributes, paths: &[&[String]]) -> Attributes {
    for (name, within) in paths.iter().filter_map(|path| path.split_first()) {
        let cell = within.iter().fold(values.get_mut(name), |cell, key| cell?.get_mut(key));
        if let Some(Value::String(time)) = cell {
            time.truncate(time.trim_end_matches('Z').len());
        }
    }
    values
}

/// From the mean size of each column's pages.
fn held_bytes(group: &dyn RowGroupReader) -> parquet::errors::Result<u64> {
    let mut bytes = 0u64;
    for (at, column) in group.metadata().columns().iter().enumerate() {
        let (mut pages, mut count) = (group.get_column_page_reader(at)?, 0);
        while pages.peek_next_page()?.is_some() {
            pages.skip_next_page()?;
            count += 1;
        }
        let size = column.uncompressed_size().unsigned_abs();
        bytes = bytes.saturating_add((size / count.max(1)).saturating_mul(count.min(PAGES_HELD)));
    }
    Ok(bytes)
}

/// The library panics on some damaged files.
fn guarded<T>(read: impl FnOnce() -> parquet::errors::Result<T>) -> Result<T> {
    thread_local!(static IS_READING: Cell<bool> = const { Cell::new(false) });
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let usual = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            if !IS_READING.get() {
                usual(panic);
            }
        }));
    });
    IS_READING.set(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(read));
    IS_READING.set(false);
    outcome.map_err(|_| anyhow!(DAMAGED))?.context(DAMAGED)
}

fn object(record: &Record, nanoseconds: &[&str]) -> Result<Attributes> {
    let entry = |(name, field): (&String, &Field)| {
        let value = match field {
            Field::Long(count) if nanoseconds.contains(&name.as_str()) => {
                instant(Timestamp::from_nanosecond((*count).into()))
            }
            _ => value_of(field, nanoseconds),
        };
        Ok((name.clone(), value.with_context(|| format!("the column {}", quoted(name)))?))
    };
    record.get_column_iter().map(entry).collect()
}

fn value_of(field: &Field, nanoseconds: &[&str]) -> Result<Value> {
    Ok(match field {
        Field::Null => Value::Null,
        Field::Bool(flag) => (*flag).into(),
        Field::Str(text) => text.as_str().into(),
        Field::Bytes(bytes) => match (bytes.as_utf8(), <[u8; 16]>::try_from(bytes.data())) {
            (Ok(text), _) => text.into(),
            (_, Ok(uuid)) => {
                let hex = format!("{:032x}", u128::from_be_bytes(uuid));
                [0..8, 8..12, 12..16, 16..20, 20..32].map(|part| &hex[part]).join("-").into()
            }
            _ => {
                static WARNING: Once = Once::new();
                WARNING.call_once(|| {
                    tracing::warn!("values that are bytes and not text are left out")
                });
                Value::Null
            }
        },
        Field::Double(double) => number(*double),
        // By way of its shortest decimal, so that 19.99 stays 19.99.
        Field::Float(float) => number(float.to_string().parse()?),
        Field::Float16(half) => number(half.to_f64()),
        Field::Decimal(decimal) if decimal.scale() == 0 => {
            let digits = field.to_string().trim_end_matches('.').to_owned();
            digits.parse::<i64>().map_or_else(|_| digits.as_str().into(), Value::from)
        }
        Field::Decimal(_) => number(field.to_string().parse()?),
        Field::Date(days) => jiff::civil::date(1970, 1, 1)
            .checked_add(jiff::Span::new().try_days(*days)?)?
            .to_string()
            .into(),
        Field::TimestampMillis(count) => {
            instant(Timestamp::from_millisecond((*count).min(LAST_SECOND * 1000)))?
        }
        Field::TimestampMicros(count) => {
            instant(Timestamp::from_microsecond((*count).min(LAST_SECOND * 1_000_000)))?
        }
        Field::TimeMillis(count) => (f64::from(*count) / 1e3).into(),
        Field::TimeMicros(count) => (*count as f64 / 1e6).into(),
        Field::Group(record) => object(record, nanoseconds)?.into(),
        Field::ListInternal(list) => list
            .elements()
            .iter()
            .map(|field| value_of(field, nanoseconds))
            .collect::<Result<_>>()?,
        Field::MapInternal(map) => {
            let entry = |(key, field): &(Field, Field)| {
                let key = value_of(key, nanoseconds)?;
                Ok((
                    key.as_str().map_or_else(|| key.to_string(), String::from),
                    value_of(field, nanoseconds)?,
                ))
            };
            map.entries().iter().map(entry).collect::<Result<Attributes>>()?.into()
        }
        integer => serde_json::from_str(&integer.to_string())?,
    })
}

fn instant(time: Result<Timestamp, jiff::Error>) -> Result<Value> {
    Ok(time?.to_string().into())
}

/// Data frames store integers as floats once one is missing, and the missing one as NaN.
fn number(float: f64) -> Value {
    if float.fract() == 0.0 && float.abs() < 2f64.powi(53) {
        (float as i64).into()
    } else {
        float.into()
    }
}
