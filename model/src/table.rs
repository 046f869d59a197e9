//! Streams the rows of a `table` bundle, so that the table never has to fit in memory.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Lines, Seek};
use std::path::{Path, PathBuf};

use half::f16;
use npyz::{NpyFile, NpyHeader, NpyReader, Order};

use crate::{Bundle, Error, Result, TableSpec};

type Source = BufReader<File>;

pub struct Table {
    ids: Lines<Source>,
    ids_path: PathBuf,
    numbers: Numbers,
    vectors_path: PathBuf,
    rows: u64,
    dim: usize,
    read: u64,
}

enum Numbers {
    Half(NpyReader<f16, Source>),
    Single(NpyReader<f32, Source>),
    Double(NpyReader<f64, Source>),
}

impl Table {
    pub fn open(bundle: &Bundle, spec: &TableSpec) -> Result<Self> {
        let ids_path = bundle.folder().join(&spec.ids);
        let vectors_path = bundle.folder().join(&spec.vectors);
        let invalid = |detail: String| Error::invalid(&vectors_path, detail);

        let mut source = open(&vectors_path)?;
        let header = NpyHeader::from_reader(&mut source).map_err(|error| {
            invalid(format!("not a .npy file ({error}); write it with np.save"))
        })?;
        let header_bytes = source.stream_position().map_err(Error::io(&vectors_path))?;
        let npy = NpyFile::with_header(header, source);
        let &[rows, dim] = npy.shape() else {
            return Err(invalid(format!("its shape is {:?}, not [items, width]", npy.shape())));
        };
        if npy.order() == Order::Fortran && rows > 1 && dim > 1 {
            return Err(invalid("it is stored by column; save np.ascontiguousarray(table)".into()));
        }
        let dtype = npy.dtype();
        let numbers = match dtype.num_bytes() {
            Some(2) => npy.data().map(Numbers::Half),
            Some(8) => npy.data().map(Numbers::Double),
            _ => npy.data().map(Numbers::Single),
        };
        let numbers = numbers
            .map_err(|_| invalid(format!("it holds {}, not float32 or float16", dtype.descr())))?;
        let data_bytes =
            rows.saturating_mul(dim).saturating_mul(dtype.num_bytes().unwrap_or(0) as u64);
        if bundle.bytes_of([&spec.vectors].into_iter())? - header_bytes < data_bytes {
            return Err(invalid(format!("it is cut short of its {rows} rows; copy it again")));
        }

        let mut ids = open(&ids_path)?.lines();
        let lines = ids.try_fold(0, |lines, id| Ok(lines + u64::from(!id?.trim().is_empty())));
        let lines = lines.map_err(Error::io(&ids_path))?;
        if lines != rows {
            let detail = format!("it has {lines} ids, but {} has {rows} rows", spec.vectors);
            return Err(Error::invalid(&ids_path, detail));
        }
        let ids = open(&ids_path)?.lines();
        Ok(Self { ids, ids_path, numbers, vectors_path, rows, dim: dim as usize, read: 0 })
    }

    pub fn rows(&self) -> u64 {
        self.rows
    }

    pub fn dim(&self) -> usize {
        self.dim
    }

    /// The next id, or `None` after the last.
    pub fn next_id(&mut self) -> Result<Option<String>> {
        let line = self.ids.find(|line| !line.as_ref().is_ok_and(|id| id.trim().is_empty()));
        let Some(id) = line.transpose().map_err(Error::io(&self.ids_path))? else {
            return Ok(None);
        };
        self.read += 1;
        Ok(Some(if self.read == 1 { id.trim_start_matches('\u{feff}').to_owned() } else { id }))
    }

    /// Reads the vector of the id at `position`. Reading them in order is quickest.
    pub fn read_vector(&mut self, position: u64, vector: &mut Vec<f32>) -> Result<()> {
        let start = position.saturating_mul(self.dim as u64);
        vector.resize(self.dim, 0.0);
        match &mut self.numbers {
            Numbers::Half(numbers) => fill(numbers, start, vector, f16::to_f32),
            Numbers::Single(numbers) => fill(numbers, start, vector, |x| x),
            Numbers::Double(numbers) => fill(numbers, start, vector, |x| x as f32),
        }
        .map_err(Error::io(&self.vectors_path))
    }
}

fn fill<T: npyz::Deserialize>(
    numbers: &mut NpyReader<T, Source>,
    start: u64,
    vector: &mut [f32],
    convert: impl Fn(T) -> f32,
) -> io::Result<()> {
    // A seek empties the buffer, even a seek to where the reader stands.
    if numbers.total_len() - numbers.len() != start {
        numbers.seek_to(start.min(numbers.total_len()))?;
    }
    for slot in vector {
        *slot = convert(numbers.next().ok_or(io::ErrorKind::UnexpectedEof)??);
    }
    Ok(())
}

fn open(path: &Path) -> Result<Source> {
    File::open(path).map(BufReader::new).map_err(Error::io(path))
}
