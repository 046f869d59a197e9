//! Opens a file as bytes or as UTF-8 text, whatever its compression and encoding.

use std::cell::Cell;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, Read, Seek};
use std::path::Path;

use anyhow::{Context, Result, anyhow};
use encoding_rs::Encoding;
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;

use crate::catalog::item::MAX_ITEM_BYTES;
use crate::import::{OnImportProgress, Phase};

pub const NOT_UTF8: &str =
    "the text is not UTF-8; name its encoding, such as --encoding windows-1252";
const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];
/// How much of the start of a file decides its format.
const PREVIEW_BYTES: u64 = 64 << 10;
/// Real files shrink to a tenth, and very regular ones to a hundredth.
const MOST_EXPANSION: u64 = 500;
const ANY_EXPANSION_BYTES: u64 = 64 << 20;

pub struct Input<'a> {
    pub preview: Vec<u8>,
    pub content: Box<dyn BufRead + 'a>,
    /// Set while the content is that file's own bytes.
    file: Option<File>,
}

/// How much was read from the disk, and how much has come of it, through any layers of packing.
#[derive(Default)]
pub struct Expansion {
    packed: Cell<u64>,
    unpacked: Cell<u64>,
}

impl Expansion {
    pub fn of_packed(bytes: u64) -> Self {
        Self { packed: bytes.into(), ..Self::default() }
    }

    pub fn watch<'a>(&'a self, unpacked: impl Read + 'a) -> impl Read + 'a {
        Watched::new(unpacked, move |count| {
            self.unpacked.set(self.unpacked.get() + count);
            check_expansion(self.packed.get(), self.unpacked.get())
        })
    }
}

/// `None` is standard input.
pub fn open<'a>(
    file: Option<File>,
    expansion: &'a Expansion,
    progress: &'a OnImportProgress,
) -> io::Result<Input<'a>> {
    let metadata = file.as_ref().map(File::metadata).transpose()?;
    let size = metadata.filter(|metadata| metadata.is_file()).map(|metadata| metadata.len());
    let own = file.as_ref().filter(|_| size.is_some()).map(File::try_clone).transpose()?;
    let source: Box<dyn Read> = file.map_or(Box::new(io::stdin()), |file| Box::new(file));
    let raw = previewed(Watched::new(source, move |count| {
        expansion.packed.set(expansion.packed.get() + count);
        progress(Phase::Reading, expansion.packed.get(), size);
        Ok(())
    }))?;
    Input { file: own, ..raw }.gunzipped(expansion)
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

impl<'a> Input<'a> {
    pub fn gunzipped(self, expansion: &'a Expansion) -> io::Result<Self> {
        if !self.preview.starts_with(&GZIP_MAGIC) {
            return Ok(self);
        }
        previewed(expansion.watch(MultiGzDecoder::new(self.content)))
    }

    pub fn decoded(self, encoding: Option<&'static Encoding>) -> io::Result<Self> {
        // Passed through, bytes that are not UTF-8 are refused later with their line.
        let encoding = encoding.filter(|&encoding| encoding != encoding_rs::UTF_8);
        let mut decoder = DecodeReaderBytesBuilder::new();
        decoder.encoding(encoding).utf8_passthru(true).strip_bom(true).bom_override(true);
        previewed(decoder.build(self.content))
    }

    /// What is piped or packed is copied to a nameless file in `folder`.
    pub fn into_file(mut self, folder: &Path) -> io::Result<File> {
        if let Some(mut file) = self.file {
            return file.rewind().map(|()| file);
        }
        let mut copy = tempfile::tempfile_in(folder)?;
        io::copy(&mut self.content, &mut copy)?;
        copy.rewind()?;
        Ok(copy)
    }

    /// Gives the number and the trimmed text of each line that has any.
    pub fn for_each_line(
        mut self,
        mut take: impl FnMut(u64, Result<&str>) -> Result<()>,
    ) -> Result<()> {
        let mut bytes = Vec::new();
        for line in 1.. {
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

pub fn previewed<'a>(source: impl Read + 'a) -> io::Result<Input<'a>> {
    previewed_by(source, PREVIEW_BYTES)
}

pub fn previewed_by<'a>(mut source: impl Read + 'a, bytes: u64) -> io::Result<Input<'a>> {
    let mut preview = Vec::new();
    source.by_ref().take(bytes).read_to_end(&mut preview)?;
    let content = BufReader::with_capacity(
        PREVIEW_BYTES as usize,
        Cursor::new(preview.clone()).chain(source),
    );
    Ok(Input { preview, content: Box::new(content), file: None })
}

/// `watch` is told the size of each read, and may fail it.
pub struct Watched<R, F> {
    source: R,
    watch: F,
}

impl<R, F: FnMut(u64) -> io::Result<()>> Watched<R, F> {
    pub fn new(source: R, watch: F) -> Self {
        Self { source, watch }
    }
}

impl<R: Read, F: FnMut(u64) -> io::Result<()>> Read for Watched<R, F> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.source.read(buffer)?;
        (self.watch)(read as u64).map(|()| read)
    }
}

impl<R: Seek, F> Seek for Watched<R, F> {
    fn seek(&mut self, to: io::SeekFrom) -> io::Result<u64> {
        self.source.seek(to)
    }
}
