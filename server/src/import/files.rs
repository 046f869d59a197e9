//! The files of an import, and the flags that say how to read them.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use encoding_rs::Encoding;

use super::spelling::Convention;

/// The path that stands for standard input.
pub const STDIN: &str = "-";

#[derive(Clone, Default)]
pub struct Files {
    /// `-` is standard input.
    pub paths: Vec<PathBuf>,
    pub encoding: Option<&'static Encoding>,
    /// Names for a file with no header.
    pub columns: Option<Vec<String>>,
    pub no_quoting: bool,
    pub sheet: Option<String>,
    pub decimal: Option<Convention>,
    pub date_order: Option<Convention>,
    /// The memory that a reader of Parquet or xlsx may take.
    pub memory_bytes: u64,
    pub skip_bad_rows: bool,
    pub dry_run: bool,
}

impl Files {
    /// Fails for a file that is missing, before anything is made on disk.
    pub fn check(&self) -> Result<()> {
        self.paths.iter().try_for_each(|file| check(file))
    }

    /// Reports a bad row, or fails for it.
    pub(super) fn skip(&self, file: &Path, line: u64, error: &anyhow::Error) -> Result<()> {
        if !self.skip_bad_rows {
            bail!("line {line}: {error:#}. Fix the row, or import with --skip-bad-rows");
        }
        tracing::warn!("skipped {}: line {line}: {error:#}", file.display());
        Ok(())
    }
}

fn check(path: &Path) -> Result<()> {
    match std::fs::metadata(path) {
        _ if path == Path::new(STDIN) => Ok(()),
        Ok(metadata) if metadata.is_dir() => {
            bail!("{} is a folder; name the files in it", path.display())
        }
        Ok(_) => Ok(()),
        Err(error) => bail!("cannot read {}: {error}; check the path", path.display()),
    }
}

/// A file that Nextup exported, as UTF-8, however an editor or a shell has saved it since.
pub fn open_text(path: &Path) -> Result<impl std::io::Read + use<>> {
    let file =
        fs_err::File::open(if path == Path::new(STDIN) { Path::new("/dev/stdin") } else { path })?;
    Ok(encoding_rs_io::DecodeReaderBytesBuilder::new().strip_bom(true).build(file))
}
