//! Gets the vectors of new and edited items: from the bundle's table, the cache, or the model.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::Result;
use tokio::sync::Notify;

use super::overlay::Overlay;
use super::searcher::Searcher;
use crate::error::quoted;
use crate::generation::ModelInput;
use crate::inference::{ServingModel, VectorCache};
use crate::store::blocking;

/// Small, since text queries wait for the encoder meanwhile.
const TEXTS_PER_BATCH: usize = 16;
const LOOKUPS_PER_BATCH: usize = 64;
/// More than the new items of all open generations.
const CACHED_ON_A_REPLICA: i64 = 50_000;

pub struct VectorSupplier {
    model: Arc<ServingModel>,
    cache: VectorCache,
    has_warned_of_cache: AtomicBool,
    new_work: Notify,
}

impl VectorSupplier {
    pub fn new(model: Arc<ServingModel>, cache: VectorCache) -> Self {
        Self { model, cache, has_warned_of_cache: false.into(), new_work: Notify::new() }
    }

    pub fn wake(&self) {
        self.new_work.notify_one();
    }

    pub async fn wait_for_work(&self) {
        self.new_work.notified().await;
    }

    /// For a data dir in which no job cleans up.
    pub async fn trim_cache(&self) -> Result<()> {
        self.cache.keep_latest(CACHED_ON_A_REPLICA).await
    }

    /// Supplies all the pending vectors that take no encoding.
    pub async fn supply_cached(&self, searcher: &Arc<Searcher>) -> Result<()> {
        for rows in unencoded_rows(searcher).await?.chunks(LOOKUPS_PER_BATCH) {
            self.supply_known(searcher, rows).await?;
        }
        Ok(())
    }

    /// Supplies a few of the pending vectors, and says whether there were any to supply.
    pub async fn encode_some(&self, searcher: &Arc<Searcher>) -> Result<bool> {
        let counts = searcher.counts();
        if counts.pending == counts.waiting {
            return Ok(false);
        }
        if !searcher.generation.bundle.item_encoder().computes_vectors() {
            return self.supply_cached(searcher).await.map(|()| true);
        }
        let mut rows = unencoded_rows(searcher).await?;
        rows.truncate(TEXTS_PER_BATCH);
        let inputs = self.supply_known(searcher, &rows).await?.into_iter();
        let (keys, texts): (Vec<_>, Vec<_>) =
            inputs.map(|(row, input)| ((row, input.key), input.text)).unzip();
        if keys.is_empty() {
            return Ok(true);
        }
        let searcher = searcher.clone();
        let Some(vectors) = self.model.encode_items(&searcher.generation, texts).await? else {
            let defer = move || {
                searcher.change(|overlay| keys.iter().try_for_each(|&(row, _)| overlay.defer(row)))
            };
            return blocking(defer).await.map(|()| true);
        };
        let encoded = Vec::from_iter(keys.into_iter().zip(vectors));
        let made =
            encoded.iter().filter_map(|((_, key), vector)| Some((*key, vector.as_deref().ok()?)));
        self.or_without_cache(self.cache.put(&made.collect::<Vec<_>>()).await);

        let supply = move |overlay: &mut Overlay| {
            encoded.into_iter().try_for_each(|((row, key), vector)| {
                if let Err(reason) = &vector {
                    tracing::warn!("item {} has no vector: {reason}", quoted(&overlay.id(row)?));
                }
                overlay.supply(row, key, vector.as_deref().ok())
            })
        };
        blocking(move || searcher.change(supply)).await.map(|()| true)
    }

    /// Supplies those of `rows` that are stored or cached, and returns the others' inputs.
    async fn supply_known(
        &self,
        searcher: &Arc<Searcher>,
        rows: &[u32],
    ) -> Result<Vec<(u32, ModelInput)>> {
        let (reader, rows) = (searcher.clone(), rows.to_vec());
        let mut inputs = blocking(move || supply_stored(&reader, &rows)).await?;
        let keys = Vec::from_iter(inputs.iter().map(|(_, input)| input.key));
        let (known, searcher) =
            (self.or_without_cache(self.cache.get(&keys).await), searcher.clone());
        blocking(move || {
            searcher.change(|overlay| {
                let mut cached = inputs.extract_if(.., |(_, input)| known.contains_key(&input.key));
                cached.try_for_each(|(row, ModelInput { key, .. })| {
                    overlay.supply(row, key, Some(&known[&key].vector))
                })
            })?;
            Ok(inputs)
        })
        .await
    }

    /// The cache only saves work, so a full disk must not leave items without vectors.
    fn or_without_cache<T: Default>(&self, outcome: Result<T>) -> T {
        outcome.unwrap_or_else(|error| {
            if !self.has_warned_of_cache.swap(true, Relaxed) {
                tracing::warn!("cannot use the cache of encoded items: {error:#}");
            }
            T::default()
        })
    }
}

async fn unencoded_rows(searcher: &Arc<Searcher>) -> Result<Vec<u32>> {
    let searcher = searcher.clone();
    blocking(move || Ok(searcher.overlay().unencoded_rows())).await
}

/// A table may hold rows for items that joined the catalogue after it was indexed.
fn supply_stored(searcher: &Searcher, rows: &[u32]) -> Result<Vec<(u32, ModelInput)>> {
    let (overlay, mut stored, mut others) = (searcher.overlay(), Vec::new(), Vec::new());
    for &row in rows {
        let input = overlay.input(row)?;
        match searcher.generation.stored.item(input.names())? {
            None if searcher.generation.bundle.item_encoder().computes_vectors() => {
                others.push((row, input))
            }
            vector => stored.push((row, input.key, vector)),
        }
    }
    searcher.change(|overlay| {
        stored
            .iter()
            .try_for_each(|(row, key, vector)| overlay.supply(*row, *key, vector.as_deref()))
    })?;
    Ok(others)
}
