//! Reads the JSON Lines of an export twice, so that nothing is stored unless every line is good.

use std::io::{BufRead, BufReader, Read, Seek};
use std::path::Path;

use anyhow::{Context, Result};

use super::files::open_text;
use crate::store::DataDir;
use crate::store::files::AtPath;

pub struct ExportedLines<T> {
    pub most_line_bytes: u64,
    pub lines_per_page: usize,
    /// It is also given the line before.
    pub parse: fn(&[u8], Option<&T>) -> Result<T>,
}

impl<T: Clone> ExportedLines<T> {
    /// Returns how many lines there are, and the sum of what `store` returns for their pages.
    pub async fn import(
        &self,
        dir: &DataDir,
        path: &Path,
        mut store: impl AsyncFnMut(&[T]) -> Result<u64>,
    ) -> Result<(u64, u64)> {
        // A copy, since a pipe can be read only once.
        let mut copy = tempfile::tempfile_in(dir.path()).at(dir.path())?;
        std::io::copy(&mut open_text(path)?, &mut copy).at(path)?;

        let (mut rows, mut stored) = (0, 0);
        for stores in [false, true] {
            copy.rewind()?;
            let mut reader = BufReader::new(&copy);
            let lines = std::iter::from_fn(|| {
                let mut line = Vec::new();
                let read = reader.by_ref().take(self.most_line_bytes).read_until(b'\n', &mut line);
                (!matches!(read, Ok(0))).then(|| read.map(|_| line))
            });
            let is_blank = |line: &Vec<u8>| line.trim_ascii().is_empty();
            let mut lines =
                (1..).zip(lines).filter(|(_, line)| !line.as_ref().is_ok_and(is_blank)).peekable();
            let mut before = None;
            while lines.peek().is_some() {
                let read = |(number, line): (u64, std::io::Result<Vec<u8>>)| {
                    let failed =
                        || format!("nothing was imported: {}: line {number}", path.display());
                    let parse = |line: Vec<u8>| (self.parse)(&line, before.as_ref());
                    let row = line.map_err(Into::into).and_then(parse).with_context(failed)?;
                    Ok(before.insert(row).clone())
                };
                let page: Vec<_> =
                    lines.by_ref().take(self.lines_per_page).map(read).collect::<Result<_>>()?;
                if stores {
                    (rows, stored) = (rows + page.len() as u64, stored + store(&page).await?);
                }
            }
        }
        Ok((rows, stored))
    }
}
