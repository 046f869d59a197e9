//! The names in a bundle's id lists, vocabularies and user fields. There may be millions, so the
//! caller keeps their positions, in a mapped file for instance.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use serde_json::Value;
use xxhash_rust::xxh3::xxh3_64;

use super::Matrix;
use crate::{Bundle, Error, Fields, Result};

pub const MOST_LINE_BYTES: u64 = 1 << 20;

/// The XXH3 hashes of a file's name and of a name in that file.
pub type NameKey = [u64; 2];

pub trait NamePositions: Send + Sync {
    /// What [`Bundle::for_each_name`] gave for the key.
    fn find(&self, key: NameKey) -> Option<u64>;
}

#[derive(Clone, Copy)]
enum List<'a> {
    /// A position is a line's number.
    Vocabulary,
    /// A position is a row of that `.npy` file. Blank lines do not count.
    Ids(&'a str),
    /// A position is where the line starts.
    UserFields,
}

pub fn hash(name: &str) -> u64 {
    xxh3_64(name.as_bytes())
}

impl Bundle {
    /// To show what the item table's ids look like.
    pub fn first_item_id(&self) -> Result<String> {
        let mut first = None;
        if let Some(table) = self.manifest().item_table() {
            for_each_line(&self.folder().join(&table.ids), |_, _, line| -> Result<()> {
                first.get_or_insert_with(|| line.to_owned());
                Ok(())
            })?;
        }
        Ok(first.unwrap_or_default())
    }

    /// Gives every name's key and position, with its file and the name itself.
    pub fn for_each_name<E: From<Error>>(
        &self,
        mut take: impl FnMut(NameKey, u64, &str, &str) -> Result<(), E>,
    ) -> Result<(), E> {
        let manifest = self.manifest();
        let vocabularies = manifest.graphs().flat_map(|spec| spec.vocabularies());
        let mut lists = BTreeMap::from_iter(vocabularies.map(|file| (file, List::Vocabulary)));
        lists.extend(manifest.tables().map(|table| (&table.ids, List::Ids(&table.vectors))));
        lists.extend(manifest.user_fields.iter().map(|file| (file, List::UserFields)));
        for (file, list) in lists {
            let (path, mut names) = (self.folder().join(file), 0);
            for_each_line(&path, |number, start, line| {
                let (name, position) = match list {
                    List::Vocabulary if !line.is_empty() => (line, number),
                    _ if line.trim().is_empty() => return Ok(()),
                    List::UserFields => (&*id_in(line, &path, number)?, start),
                    _ => (line, names),
                };
                names += 1;
                take([hash(file), hash(name)], position, file, name)
            })?;
            if let List::Ids(vectors) = list {
                let rows = Matrix::open(&self.folder().join(vectors))?.rows();
                if rows != names {
                    let detail = format!("it has {names} ids, but {vectors} has {rows} rows");
                    return Err(Error::invalid(&path, detail).into());
                }
            }
        }
        Ok(())
    }
}

/// Gives each line's number from 0, the offset at which it starts, and its text.
pub fn for_each_line<E: From<Error>>(
    path: &Path,
    mut take: impl FnMut(u64, u64, &str) -> Result<(), E>,
) -> Result<(), E> {
    let mut source = BufReader::new(File::open(path).map_err(Error::io(path))?);
    let (mut line, mut end) = (String::new(), 0);
    for number in 0.. {
        line.clear();
        let read = source.by_ref().take(MOST_LINE_BYTES).read_line(&mut line);
        match read.map_err(|error| Error::at_line(path, number, error))? as u64 {
            0 => break,
            MOST_LINE_BYTES => return Err(Error::at_line(path, number, "it is over 1 MiB").into()),
            bytes => end += bytes,
        }
        let text = if number == 0 { line.trim_start_matches('\u{feff}') } else { &line };
        take(number, end - text.len() as u64, text.trim_end_matches(['\r', '\n']))?;
    }
    Ok(())
}

fn id_in(line: &str, path: &Path, number: u64) -> Result<String> {
    let fields: Fields =
        serde_json::from_str(line).map_err(|error| Error::at_line(path, number, error))?;
    match fields.get("id") {
        Some(Value::String(id)) => Ok(id.clone()),
        Some(Value::Number(id)) => Ok(id.to_string()),
        _ => Err(Error::at_line(path, number, "it has no \"id\"")),
    }
}
