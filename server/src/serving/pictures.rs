//! Gets the vectors of new and edited items' pictures: from the cache, or by fetching and encoding.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use parking_lot::Mutex;

use super::overlay::Overlay;
use super::searcher::Searcher;
use crate::error::quoted;
use crate::inference::{NewPicture, ServingModel, VectorCache};
use crate::pictures::{Fetcher, PictureSettings};
use crate::store::{DataDir, blocking};

/// The model is loaded for each batch, and holds its memory until the batch is done.
const PICTURES_PER_BATCH: usize = 16;
const LOOKUPS_PER_BATCH: usize = 64;

pub struct PictureSupplier {
    model: Arc<ServingModel>,
    cache: VectorCache,
    scratch: PathBuf,
    /// The last one, with its generation's id. It remembers the hosts that keep failing.
    fetcher: Mutex<Option<(i64, Arc<Fetcher>)>>,
}

impl PictureSupplier {
    pub fn new(dir: &DataDir, model: Arc<ServingModel>, cache: VectorCache) -> Self {
        Self { model, cache, scratch: dir.path().to_owned(), fetcher: Mutex::default() }
    }

    /// Supplies all the pending vectors that take no fetching.
    pub async fn supply_cached(&self, searcher: &Arc<Searcher>) -> Result<()> {
        for some in pending(searcher).await?.chunks(LOOKUPS_PER_BATCH) {
            self.supply_known(searcher, some.to_vec()).await?;
        }
        Ok(())
    }

    /// Settles a few of the pending pictures, and says whether there were any.
    pub async fn encode_some(&self, searcher: &Arc<Searcher>) -> Result<bool> {
        let generation = &searcher.generation;
        let settings = generation.manifest.settings.pictures.as_ref();
        let Some(settings) = settings.filter(|_| searcher.counts().pending_pictures > 0) else {
            return Ok(false);
        };
        let mut all = pending(searcher).await?;
        let some =
            self.supply_known(searcher, all[..all.len().min(PICTURES_PER_BATCH)].to_vec()).await?;
        let reader = searcher.clone();
        let (keys, addresses): (Vec<_>, Vec<_>) = blocking(move || {
            let (overlay, mut seen, mut sources) = (reader.overlay(), HashSet::new(), Vec::new());
            for (row, _) in some {
                sources.extend(overlay.picture_of(row)?.filter(|source| seen.insert(source.key)));
            }
            Ok(sources.into_iter().map(|source| (source.key, source.address)).unzip())
        })
        .await?;
        if keys.is_empty() {
            return Ok(true);
        }

        let files = self.fetcher(generation.id, settings).fetch_all(&addresses).await;
        // Trying again here would fetch them again and again. A job reports what is wrong.
        let outcomes =
            self.model.encode_pictures(generation, files).await.unwrap_or_else(|error| {
                tracing::error!(
                    "cannot encode new pictures, so they wait for a re-index: {error:#}"
                );
                keys.iter().map(|_| NewPicture::Deferred).collect()
            });
        let encoded = keys.iter().zip(&outcomes).filter_map(|(&key, outcome)| match outcome {
            NewPicture::Encoded(vector) => Some((key, &vector[..])),
            _ => None,
        });
        // The cache only saves work, so a full disk must not leave items without vectors.
        _ = self.cache.put(&Vec::from_iter(encoded)).await;

        // Other items may have the same pictures.
        all.retain(|(_, key)| keys.contains(key));
        let searcher = searcher.clone();
        let settle_all = move |overlay: &mut Overlay| {
            keys.iter().zip(&outcomes).try_for_each(|(key, outcome)| {
                let mut rows = all.iter().filter(|(_, other)| other == key);
                rows.try_for_each(|&(row, key)| settle(overlay, row, key, outcome))
            })
        };
        blocking(move || searcher.change(settle_all)).await.map(|()| true)
    }

    /// Supplies those of `rows` that are cached, and returns the others.
    async fn supply_known(
        &self,
        searcher: &Arc<Searcher>,
        mut rows: Vec<(u32, u128)>,
    ) -> Result<Vec<(u32, u128)>> {
        let keys = Vec::from_iter(rows.iter().map(|&(_, key)| key));
        let (known, searcher) = (self.cache.get(&keys).await.unwrap_or_default(), searcher.clone());
        blocking(move || {
            searcher.change(|overlay| {
                let mut cached = rows.extract_if(.., |(_, key)| known.contains_key(key));
                cached.try_for_each(|(row, key)| {
                    overlay.supply_picture(row, key, Some(&known[&key].vector))
                })
            })?;
            Ok(rows)
        })
        .await
    }

    fn fetcher(&self, generation: i64, settings: &PictureSettings) -> Arc<Fetcher> {
        let mut last = self.fetcher.lock();
        last.take_if(|(id, _)| *id != generation);
        last.get_or_insert_with(|| (generation, Arc::new(Fetcher::new(settings, &self.scratch))))
            .1
            .clone()
    }
}

async fn pending(searcher: &Arc<Searcher>) -> Result<Vec<(u32, u128)>> {
    let searcher = searcher.clone();
    blocking(move || Ok(searcher.overlay().pending_pictures())).await
}

fn settle(overlay: &mut Overlay, row: u32, key: u128, outcome: &NewPicture) -> Result<()> {
    match outcome {
        NewPicture::Encoded(vector) => overlay.supply_picture(row, key, Some(vector)),
        NewPicture::Unusable(reason) => {
            tracing::warn!("item {} has no usable picture: {reason}", quoted(&overlay.id(row)?));
            overlay.supply_picture(row, key, None)
        }
        NewPicture::Deferred => overlay.defer_picture(row, key),
    }
}
