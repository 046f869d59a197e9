//! Opens a file as bytes or as UTF-8 text, whatever its compression and encoding.

use std::cell::Cell;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, Read, Seek};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Context, Result, anyhow};
use encoding_rs::Encoding;
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;

use crate::catalog::item::MAX_ITEM_BYTES;
use crate::import::files::STDIN;
use crate::import::{OnImportProgress, Phase};

pub const NOT_UTF8: &str =
    "the text is not UTF-8; name its encoding, such as --encoding windows-1252";
const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];
/// How much of the start of a file decides its format.
const PREVIEW_BYTES: u64 = 64 << 10;
/// Real files shrink to a tenth, and very regular ones to a hundredth.
const MOST_EXPANSION: u64 = 500;
const ANY_EXPANSION_BYTES: u64 = 64 << 20;

pub struct Input {
    pub preview: Vec<u8>,
    pub content: Box<dyn BufRead>,
    /// Set while the content is that file's own bytes.
    file: Option<PathBuf>,
}

pub fn open(path: &Path, progress: &OnImportProgress) -> io::Result<Input> {
    let (source, size): (Box<dyn Read>, _) = if path == Path::new(STDIN) {
        (Box::new(io::stdin()), None)
    } else {
        let file = File::open(path)?;
        let size = Some(file.metadata()?).filter(|metadata| metadata.is_file()).map(|m| m.len());
        (Box::new(file), size)
    };
    let (packed, progress) = (Rc::new(Cell::new(0)), progress.clone());
    let counter = packed.clone();
    let raw = previewed(Watched::new(source, move |read| {
        counter.set(read);
        progress(Phase::Reading, read, size);
        Ok(())
    }))?;
    if !raw.preview.starts_with(&GZIP_MAGIC) {
        return Ok(Input { file: size.map(|_| path.to_owned()), ..raw });
    }
    previewed(Watched::new(MultiGzDecoder::new(raw.content), move |read| {
        check_expansion(packed.get(), read)
    }))
}

pub fn check_expansion(packed: u64, unpacked: u64) -> io::Result<()> {
    if unpacked > ANY_EXPANSION_BYTES + packed.saturating_mul(MOST_EXPANSION) {
        let problem = format!(
            "it unpacks to over {MOST_EXPANSION} times its size; if that is meant, unpack it first"
        );
        return Err(io::Error::other(problem));
    }
    Ok(())
}

impl Input {
    pub fn decoded(self, encoding: Option<&'static Encoding>) -> io::Result<Self> {
        // Passed through, bytes that are not UTF-8 are refused later with their line.
        let encoding = encoding.filter(|&encoding| encoding != encoding_rs::UTF_8);
        let mut decoder = DecodeReaderBytesBuilder::new();
        decoder.encoding(encoding).utf8_passthru(true).strip_bom(true).bom_override(true);
        previewed(decoder.build(self.content))
    }

    /// A pipe or a gzipped file is copied to a nameless file in `folder`.
    pub fn into_file(mut self, folder: &Path) -> io::Result<File> {
        if let Some(path) = self.file {
            return File::open(path);
        }
        let mut copy = tempfile::tempfile_in(folder)?;
        io::copy(&mut self.content, &mut copy)?;
        copy.rewind()?;
        Ok(copy)
    }

    /// Gives the number and the trimmed text of each line that has any. `first` is the next line's.
    pub fn for_each_line(
        mut self,
        first: u64,
        mut take: impl FnMut(u64, Result<&str>) -> Result<()>,
    ) -> Result<()> {
        let mut bytes = Vec::new();
        for line in first.. {
            bytes.clear();
            let read =
                self.content.by_ref().take(MAX_ITEM_BYTES as u64 + 2).read_until(b'\n', &mut bytes);
            if read.with_context(|| format!("line {line}"))? == 0 {
                break;
            }
            if bytes.len() > MAX_ITEM_BYTES && !bytes.ends_with(b"\n") {
                take(
                    line,
                    Err(anyhow!(
                        "the line has over {MAX_ITEM_BYTES} bytes, the most that an item may have"
                    )),
                )?;
                self.content.skip_until(b'\n')?;
            } else if !bytes.trim_ascii().is_empty() {
                take(line, str::from_utf8(bytes.trim_ascii()).map_err(|_| anyhow!(NOT_UTF8)))?;
            }
        }
        Ok(())
    }
}

fn previewed(mut source: impl Read + 'static) -> io::Result<Input> {
    let mut preview = Vec::new();
    source.by_ref().take(PREVIEW_BYTES).read_to_end(&mut preview)?;
    let content = BufReader::with_capacity(
        PREVIEW_BYTES as usize,
        Cursor::new(preview.clone()).chain(source),
    );
    Ok(Input { preview, content: Box::new(content), file: None })
}

/// `watch` is told how much has been read, and may fail the read.
struct Watched<R, F> {
    source: R,
    read: u64,
    watch: F,
}

impl<R, F: FnMut(u64) -> io::Result<()>> Watched<R, F> {
    fn new(source: R, watch: F) -> Self {
        Self { source, read: 0, watch }
    }
}

impl<R: Read, F: FnMut(u64) -> io::Result<()>> Read for Watched<R, F> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.source.read(buffer)?;
        self.read += read as u64;
        (self.watch)(self.read).map(|()| read)
    }
}
