//! Opens a file as UTF-8 text, whatever its compression and encoding.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::path::Path;

use anyhow::{Result, bail};
use encoding_rs::Encoding;
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;

use super::{OnProgress, Phase};

const STDIN: &str = "-";
const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];
/// How much of the start of a file decides its format.
const PREVIEW_BYTES: u64 = 64 << 10;

pub struct Input {
    pub preview: Vec<u8>,
    pub text: Box<dyn BufRead>,
}

pub fn check(path: &Path) -> Result<()> {
    match std::fs::metadata(path) {
        _ if path == Path::new(STDIN) => Ok(()),
        Ok(metadata) if metadata.is_dir() => {
            bail!("{} is a folder; name the files in it", path.display())
        }
        Ok(_) => Ok(()),
        Err(error) => bail!("cannot read {}: {error}; check the path", path.display()),
    }
}

pub fn open(
    path: &Path,
    encoding: Option<&'static Encoding>,
    progress: &OnProgress,
) -> io::Result<Input> {
    let (source, size): (Box<dyn Read>, _) = if path == Path::new(STDIN) {
        (Box::new(io::stdin()), None)
    } else {
        let file = File::open(path)?;
        let size = Some(file.metadata()?).filter(|metadata| metadata.is_file()).map(|m| m.len());
        (Box::new(file), size)
    };
    let raw = previewed(Counted { source, read: 0, size, progress: progress.clone() })?;
    let bytes = if raw.preview.starts_with(&GZIP_MAGIC) {
        Box::new(MultiGzDecoder::new(raw.text))
    } else {
        raw.text as Box<dyn Read>
    };
    // Passed through, bytes that are not UTF-8 are refused later with their line.
    let encoding = encoding.filter(|&encoding| encoding != encoding_rs::UTF_8);
    let mut decoder = DecodeReaderBytesBuilder::new();
    previewed(
        decoder
            .encoding(encoding)
            .utf8_passthru(true)
            .strip_bom(true)
            .bom_override(true)
            .build(bytes),
    )
}

fn previewed(mut source: impl Read + 'static) -> io::Result<Input> {
    let mut preview = Vec::new();
    source.by_ref().take(PREVIEW_BYTES).read_to_end(&mut preview)?;
    let text = BufReader::with_capacity(
        PREVIEW_BYTES as usize,
        Cursor::new(preview.clone()).chain(source),
    );
    Ok(Input { preview, text: Box::new(text) })
}

struct Counted {
    source: Box<dyn Read>,
    read: u64,
    size: Option<u64>,
    progress: OnProgress,
}

impl Read for Counted {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.source.read(buffer)?;
        self.read += read as u64;
        (self.progress)(Phase::Reading, self.read, self.size);
        Ok(read)
    }
}
