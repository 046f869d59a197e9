//! Requests to the Hub. A file goes straight to disk through one small buffer, and a download that
//! stalls or breaks goes on from where it stopped.

use std::fs::File;
use std::io::{Read, Write};

use backon::{BlockingRetryable, ExponentialBuilder};
use reqwest::blocking::Response;
use reqwest::header::RANGE;
use reqwest::{StatusCode, Url};

use super::HubSettings;

const BUFFER_BYTES: usize = 64 << 10;
const MOST_LISTING_BYTES: u64 = 4 << 20;
/// In a row, with no byte arriving.
const RETRIES: usize = 3;

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("{0}. Check the network, or give --model a folder with the files")]
    Unreachable(String),
    #[error(
        "the Hub answers {0}. Check the name, and set HF_TOKEN if the model is private or gated"
    )]
    Refused(StatusCode),
    #[error("it is not in the cache, and HF_HUB_OFFLINE is set")]
    Offline,
    #[error("{0}")]
    Local(String),
}

pub struct Client<'a> {
    settings: &'a HubSettings,
    http: reqwest::blocking::Client,
}

/// With the causes, which say what went wrong.
fn unreachable(error: &(dyn std::error::Error + 'static)) -> Failure {
    let causes = std::iter::successors(Some(error), |error| error.source());
    Failure::Unreachable(Vec::from_iter(causes.map(ToString::to_string)).join(": "))
}

fn local(error: impl ToString) -> Failure {
    Failure::Local(error.to_string())
}

impl<'a> Client<'a> {
    pub fn new(settings: &'a HubSettings) -> Result<Self, Failure> {
        if settings.is_offline {
            return Err(Failure::Offline);
        }
        // A blocking client's timeout starts anew with each read.
        let http = reqwest::blocking::Client::builder()
            .user_agent(concat!("nextup/", env!("CARGO_PKG_VERSION")))
            .timeout(settings.timeout)
            .build();
        Ok(Self { settings, http: http.map_err(|error| unreachable(&error))? })
    }

    pub fn json(&self, path: &[&str]) -> Result<Vec<u8>, Failure> {
        self.retrying(|| {
            let (mut body, mut json) = (self.get(path, 0)?.take(MOST_LISTING_BYTES), Vec::new());
            body.read_to_end(&mut json).map_err(|error| unreachable(&error)).map(|_| json)
        })
    }

    /// Completes `file`, which is open for appending and holds the start of the download.
    pub fn download(
        &self,
        path: &[&str],
        file: &File,
        progress: &dyn Fn(u64, u64),
    ) -> Result<(), Failure> {
        let mut furthest = file.metadata().map_err(local)?.len();
        let mut attempt = || {
            let outcome = self.append(path, file, progress);
            let length = file.metadata().map_err(local)?.len();
            match outcome {
                // An attempt that got further does not count against the retries.
                Err(Failure::Unreachable(_)) if length > furthest => {
                    furthest = length;
                    Ok(false)
                }
                outcome => outcome.map(|()| true),
            }
        };
        while !self.retrying(&mut attempt)? {}
        Ok(())
    }

    fn append(
        &self,
        path: &[&str],
        mut file: &File,
        progress: &dyn Fn(u64, u64),
    ) -> Result<(), Failure> {
        let mut done = file.metadata().map_err(local)?.len();
        let mut response = match self.get(path, done) {
            Err(Failure::Refused(StatusCode::RANGE_NOT_SATISFIABLE)) => self.get(path, 0)?,
            response => response?,
        };
        if response.status() != StatusCode::PARTIAL_CONTENT {
            file.set_len(0).map_err(local)?;
            done = 0;
        }
        let total = done.saturating_add(response.content_length().unwrap_or(0));
        let mut buffer = vec![0; BUFFER_BYTES];
        loop {
            let count = response.read(&mut buffer).map_err(|error| unreachable(&error))?;
            if count == 0 {
                return file.sync_all().map_err(local);
            }
            file.write_all(&buffer[..count]).map_err(local)?;
            done += count as u64;
            progress(done, total.max(done));
        }
    }

    /// The token is not passed on to another host that the Hub redirects to.
    fn get(&self, path: &[&str], from: u64) -> Result<Response, Failure> {
        let HubSettings { endpoint, token, .. } = self.settings;
        let no_url = || local("HF_ENDPOINT is no URL");
        let mut url = Url::parse(endpoint).map_err(|_| no_url())?;
        url.path_segments_mut().map_err(|()| no_url())?.pop_if_empty().extend(path);
        let mut request = self.http.get(url);
        if let Some(token) = token {
            request = request.bearer_auth(token);
        }
        if from > 0 {
            request = request.header(RANGE, format!("bytes={from}-"));
        }
        // A redirect's URL is signed, and stays out of messages.
        let response = request.send().map_err(|error| unreachable(&error.without_url()))?;
        match response.status() {
            status if status.is_success() => Ok(response),
            status if status.is_server_error() || matches!(status.as_u16(), 408 | 429) => {
                Err(Failure::Unreachable(format!("the Hub answers {status}")))
            }
            status => Err(Failure::Refused(status)),
        }
    }

    fn retrying<T>(&self, attempt: impl FnMut() -> Result<T, Failure>) -> Result<T, Failure> {
        let pauses = ExponentialBuilder::new().with_min_delay(self.settings.first_pause);
        (attempt.retry(pauses.with_max_times(RETRIES)))
            .when(|failure| matches!(failure, Failure::Unreachable(_)))
            .notify(|failure, _| tracing::warn!("asking the Hub again: {failure}"))
            .call()
    }
}
