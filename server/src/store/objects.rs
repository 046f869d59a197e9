//! The object store. A transfer holds one part of a file at a time.

use std::path::Path;
use std::str::FromStr;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use futures_util::{StreamExt, TryStreamExt};
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey};
use object_store::local::LocalFileSystem;
use object_store::path::Path as Key;
use object_store::{
    BackoffConfig, ClientConfigKey, Error, GetOptions, ObjectStore, ObjectStoreExt, RetryConfig,
};
use tokio::fs::File;
use tokio::io::{AsyncReadExt, AsyncSeekExt, AsyncWriteExt};
use url::Url;

use super::files::AtPath;
use crate::error::ErrorCode;

/// S3 takes no smaller part, and no more of them.
const PART_BYTES: u64 = 5 << 20;
const MOST_PARTS: u64 = 10_000;
/// A request must end within the client's timeout of 30 s, body included.
const RANGE_BYTES: u64 = 16 << 20;

#[derive(Clone)]
pub struct ObjectUrl(Url);

#[derive(Clone)]
pub struct Objects {
    store: Arc<dyn ObjectStore>,
    url: ObjectUrl,
    root: Key,
    is_down: Arc<AtomicBool>,
}

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct NoSuchObject(String);

impl Objects {
    /// All keys are within `folder`. S3 takes its endpoint and keys from the `AWS_` variables.
    pub fn new(url: &ObjectUrl, folder: &str) -> Result<Self> {
        let opened = || -> Result<(Arc<dyn ObjectStore>, Key)> {
            if url.0.scheme() == "file" {
                let path = url.0.to_file_path().map_err(|()| anyhow!("expected file:///FOLDER"))?;
                fs_err::create_dir_all(&path)?;
                let store = LocalFileSystem::new_with_prefix(path)?;
                return Ok((
                    Arc::new(store.with_automatic_cleanup(true).with_fsync(true)),
                    Key::default(),
                ));
            }
            // These retries cover a dropped connection. Callers wait out a longer outage.
            let backoff =
                BackoffConfig { max_backoff: Duration::from_secs(2), ..Default::default() };
            let retry =
                RetryConfig { backoff, max_retries: 4, retry_timeout: Duration::from_secs(60) };
            let store = AmazonS3Builder::from_env().with_url(url.0.as_str()).with_retry(retry);
            // Objects are deleted one by one anyway, and some services have no bulk delete.
            let store = store.with_disable_bulk_delete(true);
            require_allowed_scheme(&store)?;
            Ok((Arc::new(store.build()?), Key::from_url_path(url.0.path())?))
        };
        let (store, root) = opened().with_context(|| format!("cannot use --object-store {url}"))?;
        Ok(Self { store, url: url.clone(), root: root.join(folder), is_down: Arc::default() })
    }

    /// Whether the last try to reach it failed.
    pub fn is_down(&self) -> bool {
        self.is_down.load(Relaxed)
    }

    pub async fn put(&self, name: &str, bytes: Vec<u8>) -> Result<()> {
        self.answer(self.store.put(&self.key(name), bytes.into()).await).map(drop)
    }

    /// For small objects.
    pub async fn get(&self, name: &str) -> Result<Vec<u8>> {
        let found = self.answer(self.store.get(&self.key(name)).await)?;
        self.answer(found.bytes().await).map(Vec::from)
    }

    /// The object appears whole or not at all. `read` sees every byte, and `accept` then decides.
    pub async fn upload<H: std::io::Write>(
        &self,
        name: &str,
        path: &Path,
        mut read: H,
        accept: impl FnOnce(H) -> Result<()>,
    ) -> Result<()> {
        let mut file = File::open(path).await.at(path)?;
        let size = file.metadata().await.at(path)?.len();
        let part_bytes = PART_BYTES.max(size.div_ceil(MOST_PARTS));
        file.set_max_buf_size(256 << 10);
        if size <= part_bytes {
            let whole = next_part(&mut file, size, &mut read).await.at(path)?;
            accept(read)?;
            return self.put(name, whole).await;
        }
        let mut upload = self.answer(self.store.put_multipart(&self.key(name)).await)?;
        let sent = async {
            for _ in 0..size.div_ceil(part_bytes) {
                let part = next_part(&mut file, part_bytes, &mut read).await.at(path)?;
                self.answer(upload.put_part(part.into()).await)?;
            }
            accept(read)?;
            self.answer(upload.complete().await).map(drop)
        };
        let sent = sent.await;
        if sent.is_err() {
            _ = upload.abort().await;
        }
        sent
    }

    /// Resumes at the end of what `path` holds already.
    pub async fn download(&self, name: &str, size: u64, path: &Path) -> Result<()> {
        let mut file = File::options().append(true).create(true).open(path).await.at(path)?;
        let start = file.seek(std::io::SeekFrom::End(0)).await.at(path)?;
        // A range past an object's end fails as an outage does.
        if start < size && self.answer(self.store.head(&self.key(name)).await)?.size != size {
            bail!(NoSuchObject(format!("{name} in {} has changed in size", self.url)));
        }
        let copied = async {
            for start in (start..size).step_by(RANGE_BYTES as usize) {
                let range =
                    GetOptions::new().with_range(Some(start..size.min(start + RANGE_BYTES)));
                let found = self.answer(self.store.get_opts(&self.key(name), range).await)?;

                let mut pieces = found.into_stream();
                while let Some(piece) = pieces.next().await {
                    file.write_all(&self.answer(piece)?).await.at(path)?;
                }
            }
            Ok(())
        };
        let copied = copied.await;
        file.flush().await.at(path)?;
        copied
    }

    /// The names of the folders, and of the objects, that lie directly in `folder`.
    pub async fn list(&self, folder: &str) -> Result<(Vec<String>, Vec<String>)> {
        let found = self.answer(self.store.list_with_delimiter(Some(&self.key(folder))).await)?;
        let name = |key: &Key| key.filename().map(String::from);
        Ok((
            found.common_prefixes.iter().filter_map(name).collect(),
            found.objects.iter().filter_map(|object| name(&object.location)).collect(),
        ))
    }

    pub async fn remove(&self, name: &str) -> Result<()> {
        self.remove_key(&self.key(name)).await
    }

    pub async fn remove_folder(&self, folder: &str) -> Result<()> {
        let mut objects = self.store.list(Some(&self.key(folder)));
        while let Some(object) = self.answer(objects.try_next().await)? {
            self.remove_key(&object.location).await?;
        }
        Ok(())
    }

    async fn remove_key(&self, key: &Key) -> Result<()> {
        match self.store.delete(key).await {
            Err(Error::NotFound { .. }) => Ok(()),
            outcome => self.answer(outcome),
        }
    }

    fn key(&self, name: &str) -> Key {
        self.root.parts().chain(name.split('/').map(Into::into)).collect()
    }

    /// `object_store` has a variant for each permanent fault, so a generic error is an outage.
    fn answer<T>(&self, outcome: object_store::Result<T>) -> Result<T> {
        let (url, is_down) = (&self.url, matches!(outcome, Err(Error::Generic { .. })));
        match (&outcome, self.is_down.swap(is_down, Relaxed)) {
            (Err(error), false) if is_down => tracing::warn!("{url} cannot be used: {error}"),
            (Ok(_), true) => tracing::info!("{url} answers again"),
            _ => {}
        }
        outcome.map_err(|error| match error {
            Error::Generic { .. } => ErrorCode::Unavailable
                .because(format!("the object store {url} cannot be used; the log says why"))
                .into(),
            Error::NotFound { .. } if error.to_string().contains("NoSuchBucket") => {
                anyhow!("the bucket of {url} does not exist; create it")
            }
            Error::NotFound { .. } => NoSuchObject(format!("{url}: {error}")).into(),
            error => anyhow!("the object store {url} refuses: {error}"),
        })
    }
}

/// The client would fail every request in the way that it does in an outage.
fn require_allowed_scheme(store: &AmazonS3Builder) -> Result<()> {
    let setting = |key| store.get_config_value(&key).unwrap_or_default().to_ascii_lowercase();
    let allowed = setting(AmazonS3ConfigKey::Client(ClientConfigKey::AllowHttp));
    let endpoints = [AmazonS3ConfigKey::Endpoint, AmazonS3ConfigKey::S3Endpoint].map(setting);
    for endpoint in endpoints.iter().filter(|endpoint| !endpoint.is_empty()) {
        match Url::parse(endpoint).as_ref().map(Url::scheme) {
            Ok("https") => {}
            Ok("http") => ensure!(
                !["", "0", "false", "off", "no", "n"].contains(&&*allowed),
                "AWS_ENDPOINT is not https; to allow that, set AWS_ALLOW_HTTP=true"
            ),
            _ => bail!("AWS_ENDPOINT must be a URL, such as https://HOST:PORT"),
        }
    }
    Ok(())
}

async fn next_part(
    file: &mut File,
    most: u64,
    read: &mut impl std::io::Write,
) -> std::io::Result<Vec<u8>> {
    let mut part = Vec::with_capacity(most as usize);
    file.take(most).read_to_end(&mut part).await?;
    read.write_all(&part)?;
    Ok(part)
}

impl FromStr for ObjectUrl {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let expected = "expected s3://BUCKET/PREFIX or file:///FOLDER";
        let url = Url::parse(text).context(expected)?;
        ensure!(
            match url.scheme() {
                "s3" => url.has_host(),
                "file" => text.starts_with("file://") && url.to_file_path().is_ok(),
                _ => false,
            },
            "{expected}"
        );
        ensure!(
            url.username().is_empty() && url.password().is_none() && url.query().is_none(),
            "give the endpoint and the keys as AWS_ENDPOINT, AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
        );
        Ok(Self(url))
    }
}

impl std::fmt::Display for ObjectUrl {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.0.fmt(formatter)
    }
}
