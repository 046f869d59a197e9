//! Downloads a picture to a nameless file, from allowed addresses only.

use std::fs::File;
use std::net::{IpAddr, SocketAddr};
use std::path::{Path, PathBuf};
use std::time::Duration;

use nextup_model::{MOST_PICTURE_BYTES, PictureError};
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use reqwest::redirect::Policy;
use reqwest::{Client, Response, StatusCode, header};
use tokio::io::AsyncWriteExt;
use tokio::sync::Semaphore;
use url::{Host, Url};

use self::FetchError::{Lasting, Passing};
use super::address::is_http;
use super::hosts::{Hosts, REQUESTS_PER_HOST};
use super::networks::{AllowedNetworks, NotPublic};

/// Each has a buffer of up to half a MiB.
const REQUESTS_IN_ALL: usize = 8;
const MOST_REDIRECTS: usize = 5;
const TRIES: u32 = 3;

#[derive(Clone, Copy)]
pub struct Patience {
    /// For one request, from connecting to its last byte. It also bounds a `Retry-After`.
    pub timeout: Duration,
    /// Before the second try. The third waits twice as long.
    pub pause: Duration,
}

/// Why there is no file. It never repeats the address, which may hold a secret.
#[derive(Clone, Debug)]
pub enum FetchError {
    Lasting(String),
    /// The host is down, slow or overloaded, so a later try may succeed.
    Passing(String),
}

pub struct Downloader {
    client: Client,
    networks: AllowedNetworks,
    hosts: Hosts,
    requests: Semaphore,
    patience: Patience,
    scratch: PathBuf,
}

enum Answer {
    Picture(File),
    Redirect(Url),
}

enum Failure {
    /// Another try would end the same way.
    Final(String),
    TimedOut,
    /// The host is down or overloaded, and may say for how long.
    Busy(String, Option<Duration>),
}

/// The client connects to what this returns, so no change in DNS can come between check and use.
struct GuardedResolver(AllowedNetworks);

impl Resolve for GuardedResolver {
    fn resolve(&self, name: Name) -> Resolving {
        let networks = self.0.clone();
        Box::pin(async move {
            let found = tokio::net::lookup_host((name.as_str(), 0)).await?;
            let usable = networks.among(found.map(|socket| socket.ip()).collect())?;
            Ok(Box::new(usable.into_iter().map(|address| SocketAddr::new(address, 0))) as Addrs)
        })
    }
}

impl Default for Patience {
    fn default() -> Self {
        Self { timeout: Duration::from_secs(20), pause: Duration::from_millis(500) }
    }
}

impl Downloader {
    /// The files are made in `scratch`.
    pub fn new(
        networks: &AllowedNetworks,
        patience: Patience,
        scratch: &Path,
    ) -> Result<Self, String> {
        let client = Client::builder()
            .user_agent(concat!("nextup/", env!("CARGO_PKG_VERSION")))
            .dns_resolver(GuardedResolver(networks.clone()))
            // A proxy would resolve names by itself, past the check.
            .no_proxy()
            // Each step of a redirect is checked and counted as a request of its own.
            .redirect(Policy::none())
            .timeout(patience.timeout)
            .pool_max_idle_per_host(REQUESTS_PER_HOST)
            .pool_idle_timeout(Duration::from_secs(5));
        Ok(Self {
            client: client
                .build()
                .map_err(|error| format!("cannot download: {}", cause_of(error)))?,
            networks: networks.clone(),
            hosts: Hosts::default(),
            requests: Semaphore::new(REQUESTS_IN_ALL),
            patience,
            scratch: scratch.to_owned(),
        })
    }

    pub async fn get(&self, mut url: Url) -> Result<File, FetchError> {
        for _ in 0..=MOST_REDIRECTS {
            match self.ask_host(&url).await? {
                Answer::Picture(file) => return Ok(file),
                Answer::Redirect(next) if may_follow(&url, &next) => url = next,
                Answer::Redirect(_) => {
                    return Err(Lasting("it redirects to a URL that is less secure".into()));
                }
            }
        }
        Err(Lasting(format!("it redirects over {MOST_REDIRECTS} times")))
    }

    async fn ask_host(&self, url: &Url) -> Result<Answer, FetchError> {
        // The resolver sees only names.
        let literal = match url.host() {
            Some(Host::Ipv4(address)) => Some(IpAddr::from(address)),
            Some(Host::Ipv6(address)) => Some(IpAddr::from(address)),
            _ => None,
        };
        literal
            .map_or(Ok(()), |address| self.networks.check(address))
            .map_err(|refusal| Lasting(refusal.to_string()))?;

        let (host, Patience { timeout, pause }) = (self.hosts.of(url), self.patience);
        // It is held through the pauses, so that a host that is overloaded gets fewer requests.
        let _request = host.requests.acquire().await;
        if host.is_resting() {
            return Err(Passing("it was not asked for, since its host keeps failing".into()));
        }
        let mut tries = 1;
        let outcome = loop {
            match self.request(url).await {
                Err(Failure::Busy(_, wait)) if tries < TRIES => {
                    tokio::time::sleep(wait.unwrap_or(pause * tries).min(timeout)).await;
                    tries += 1;
                }
                outcome => break outcome,
            }
        };
        host.record(matches!(outcome, Err(Failure::Busy(..) | Failure::TimedOut)));
        outcome.map_err(|failure| match failure {
            Failure::Final(reason) => Lasting(reason),
            Failure::Busy(reason, _) => Passing(reason),
            Failure::TimedOut => Passing(format!("its download took over {timeout:?}")),
        })
    }

    async fn request(&self, url: &Url) -> Result<Answer, Failure> {
        let _request = self.requests.acquire().await;
        // Image services choose a format by this.
        let request = self
            .client
            .get(url.clone())
            .header(header::ACCEPT, "image/jpeg, image/png, image/webp");
        let response = request.send().await?;
        let (status, headers) = (response.status(), response.headers());
        let text = |name: header::HeaderName| str::from_utf8(headers.get(name)?.as_bytes()).ok();
        let answered = format!("its host answered {status}");
        match status {
            StatusCode::OK => self.save(response).await.map(Answer::Picture),
            StatusCode::TOO_MANY_REQUESTS
            | StatusCode::BAD_GATEWAY
            | StatusCode::SERVICE_UNAVAILABLE
            | StatusCode::GATEWAY_TIMEOUT => {
                let seconds = text(header::RETRY_AFTER).and_then(|seconds| seconds.parse().ok());
                Err(Failure::Busy(answered, seconds.map(Duration::from_secs)))
            }
            _ => {
                let location = text(header::LOCATION).filter(|_| status.is_redirection());
                let next = location.and_then(|location| url.join(location).ok());
                next.map(Answer::Redirect).ok_or(Failure::Final(answered))
            }
        }
    }

    async fn save(&self, mut response: Response) -> Result<File, Failure> {
        let mut file = tokio::fs::File::from_std(tempfile::tempfile_in(&self.scratch)?);
        let (announced, mut done) = (response.content_length().unwrap_or(0), 0);
        while announced.max(done) <= MOST_PICTURE_BYTES {
            let Some(chunk) = response.chunk().await? else {
                file.flush().await?;
                return Ok(file.into_std().await);
            };
            file.write_all(&chunk).await?;
            done += chunk.len() as u64;
        }
        Err(Failure::Final(PictureError::TooManyBytes.to_string()))
    }
}

fn may_follow(from: &Url, to: &Url) -> bool {
    is_http(to) && (from.scheme() == "http" || to.scheme() == "https")
}

/// The client's own messages have the URL in them. Their innermost cause says what went wrong.
fn cause_of(error: reqwest::Error) -> String {
    anyhow::Error::from(error.without_url()).root_cause().to_string()
}

impl From<reqwest::Error> for Failure {
    fn from(error: reqwest::Error) -> Self {
        let mut causes = anyhow::Chain::new(&error);
        match causes.find(|cause| cause.is::<NotPublic>()).map(ToString::to_string) {
            Some(refusal) => Self::Final(refusal),
            None if error.is_timeout() => Self::TimedOut,
            None => Self::Busy(format!("its download failed: {}", cause_of(error)), None),
        }
    }
}

impl From<std::io::Error> for Failure {
    fn from(error: std::io::Error) -> Self {
        Self::Final(format!("cannot store its download: {error}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_redirect_never_leads_from_https_to_http_or_to_another_scheme() {
        let follows = |(from, to): (&str, &str)| {
            let url = |scheme: &str| Url::parse(&format!("{scheme}://shop.test/a")).unwrap();
            may_follow(&url(from), &url(to))
        };
        let steps = [("http", "https"), ("http", "http"), ("https", "http"), ("http", "ftp")];
        assert_eq!(steps.map(follows), [true, true, false, false]);
    }
}
