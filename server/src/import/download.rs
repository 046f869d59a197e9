//! Downloads a URL to a nameless file, within limits on time and size.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use bytesize::ByteSize;
use reqwest::header::{self, HeaderName};
use reqwest::redirect::Policy;
use reqwest::{Client, Response, StatusCode, Version};
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncWriteExt, BufWriter};

use super::url::SecretUrl;
use super::{OnImportProgress, Phase};

/// A whole download may take this many times as long as a silence.
const SILENCES_IN_ALL: u32 = 20;
const MOST_REDIRECTS: usize = 10;
const MOST_VALIDATOR_BYTES: usize = 1024;
/// How gzip, a zip, Parquet, XML and a JSON array start. Their readers notice an early end.
const CLOSED_FORMATS: [&[u8]; 5] = [b"\x1f", b"PK\x03", b"PAR1", b"<", b"["];

#[derive(Clone, Copy)]
pub struct DownloadLimits {
    /// How long the server may be silent.
    pub timeout: Duration,
    pub bytes: u64,
}

impl Default for DownloadLimits {
    fn default() -> Self {
        Self { timeout: Duration::from_secs(30), bytes: 1 << 30 }
    }
}

/// What a server knows a version by, and so can answer that nothing has changed.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Validators {
    etag: Option<String>,
    last_modified: Option<String>,
}

#[derive(Clone)]
pub struct Download {
    pub url: SecretUrl,
    pub file: Arc<File>,
    pub validators: Validators,
    /// Whether the answer had a length or chunks. Without them, a broken connection looks like its end.
    is_framed: bool,
}

/// What shows whether a download is whole.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Ending {
    /// A table or JSON Lines in an answer that is not framed.
    pub may_be_cut: bool,
    /// Only of a table.
    pub has_line_break: Option<bool>,
}

impl Download {
    /// `None` if it is still as `known` says.
    pub async fn fetch(
        url: &SecretUrl,
        known: &Validators,
        limits: DownloadLimits,
        folder: &Path,
        progress: &OnImportProgress,
    ) -> Result<Option<Self>> {
        let fetching = async {
            let response =
                request(url, known, limits).await.map_err(|error| cause(error, limits))?;
            match response.status() {
                StatusCode::OK => {}
                StatusCode::NOT_MODIFIED if *known != Validators::default() => return Ok(None),
                status => bail!("the server answered {status}"),
            }
            let validators = Validators::of(&response);
            let is_framed = response.content_length().is_some()
                || response.headers().contains_key(header::TRANSFER_ENCODING)
                || response.version() >= Version::HTTP_2;
            let file = Arc::new(save(response, limits, folder, progress).await?);
            Ok(Some(Self { url: url.clone(), file, validators, is_framed }))
        };
        fetching.await.with_context(|| format!("cannot download {}", url.name()))
    }

    pub fn ending(&self) -> Result<Ending> {
        let (mut start, mut last, length) = ([0; 4], [0], self.file.metadata()?.len());
        self.file.read_at(&mut start, 0)?;
        self.file.read_at(&mut last, length.saturating_sub(1))?;
        let has_lines = !CLOSED_FORMATS.iter().any(|mark| start.starts_with(mark));
        Ok(Ending {
            may_be_cut: has_lines && !self.is_framed,
            has_line_break: (has_lines && start[0] != b'{').then_some(last == *b"\n"),
        })
    }
}

impl Validators {
    fn of(response: &Response) -> Self {
        let text = |name: HeaderName| {
            let value = response.headers().get(name)?.to_str().ok()?;
            (value.len() <= MOST_VALIDATOR_BYTES).then(|| value.to_owned())
        };
        // A file that was written in the second of the answer may change again within it.
        let last_modified = text(header::LAST_MODIFIED)
            .filter(|modified| Some(modified) != text(header::DATE).as_ref());
        Self { etag: text(header::ETAG), last_modified }
    }
}

/// The client sends the URL's user and password as a header, and drops that for another host.
async fn request(
    url: &SecretUrl,
    known: &Validators,
    limits: DownloadLimits,
) -> reqwest::Result<Response> {
    let client = Client::builder()
        .user_agent(concat!("nextup/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(limits.timeout)
        .read_timeout(limits.timeout)
        .timeout(limits.timeout.saturating_mul(SILENCES_IN_ALL))
        .redirect(Policy::limited(MOST_REDIRECTS))
        .https_only(url.expose().scheme() == "https")
        // It would tell the next host the query.
        .referer(false);
    let mut request = client.build()?.get(url.expose().clone());
    let conditions =
        [(header::IF_NONE_MATCH, &known.etag), (header::IF_MODIFIED_SINCE, &known.last_modified)];
    for (name, value) in conditions {
        if let Some(value) = value {
            request = request.header(name, value);
        }
    }
    request.send().await
}

async fn save(
    mut response: Response,
    limits: DownloadLimits,
    folder: &Path,
    progress: &OnImportProgress,
) -> Result<File> {
    let file = tokio::fs::File::from_std(tempfile::tempfile_in(folder)?);
    let (mut file, announced, mut done) =
        (BufWriter::with_capacity(256 << 10, file), response.content_length(), 0);
    while announced.unwrap_or(0).max(done) <= limits.bytes {
        let chunk = response.chunk().await.map_err(|error| cause(error, limits));
        let Some(chunk) =
            chunk.with_context(|| format!("it is cut short after {}", ByteSize(done)))?
        else {
            file.flush().await?;
            return Ok(file.into_inner().into_std().await);
        };
        file.write_all(&chunk).await?;
        done += chunk.len() as u64;
        progress(Phase::Downloading, done, announced);
    }
    bail!("it has over {}; if that is meant, raise --download-limit", ByteSize(limits.bytes))
}

/// The client's own messages have the URL in them. Their innermost cause says what went wrong.
fn cause(error: reqwest::Error, limits: DownloadLimits) -> anyhow::Error {
    if error.is_timeout() {
        let (silence, all) = (limits.timeout, limits.timeout.saturating_mul(SILENCES_IN_ALL));
        return anyhow!(
            "it timed out: the server was silent for {silence:?}, or took {all:?} in all. To wait \
             longer, raise --download-timeout"
        );
    } else if error.is_redirect() {
        return anyhow!(
            "it redirects over {MOST_REDIRECTS} times, or to a URL that is less secure"
        );
    }
    let error = anyhow::Error::from(error.without_url());
    match error.root_cause() {
        root if root.is::<reqwest::Error>() && error.chain().count() > 1 => {
            anyhow!("the request failed")
        }
        root => anyhow!("{root}"),
    }
}
