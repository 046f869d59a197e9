//! Gets the vectors of new and edited items: from the bundle's table, earlier output, or the model.

use std::sync::Arc;

use anyhow::Result;

use super::Searcher;
use crate::error::quoted;
use crate::generation::ModelInput;
use crate::inference::{EncoderOutput, ServingModel};
use crate::store::blocking;

/// Small, since text queries wait for the encoder meanwhile.
const TEXTS_PER_TURN: usize = 16;
const LOOKUPS_PER_STEP: usize = 64;

impl Searcher {
    /// Supplies all the pending vectors that take no encoding.
    pub async fn restore_vectors(self: &Arc<Self>, output: &EncoderOutput) -> Result<()> {
        for rows in self.unencoded_rows().await?.chunks(LOOKUPS_PER_STEP) {
            self.supply_known(rows, output).await?;
        }
        Ok(())
    }

    /// Supplies a few of the pending vectors, and says whether there were any to supply.
    pub async fn encode_some(
        self: &Arc<Self>,
        output: &EncoderOutput,
        model: &Arc<ServingModel>,
    ) -> Result<bool> {
        let counts = self.counts();
        if counts.pending == counts.waiting {
            return Ok(false);
        }
        if !self.generation.bundle.encodes_items() {
            return self.restore_vectors(output).await.map(|()| true);
        }
        let mut rows = self.unencoded_rows().await?;
        rows.truncate(TEXTS_PER_TURN);
        let inputs = self.supply_known(&rows, output).await?.into_iter();
        let (keys, texts): (Vec<_>, Vec<_>) =
            inputs.map(|(row, input)| ((row, input.key), input.text)).unzip();
        if keys.is_empty() {
            return Ok(true);
        }
        let searcher = self.clone();
        let Some(vectors) = model.encode_items(&self.generation, texts).await? else {
            let defer = move || {
                keys.iter().for_each(|&(row, _)| searcher.change(|overlay| overlay.defer(row)));
                Ok(true)
            };
            return blocking(defer).await;
        };
        let encoded = Vec::from_iter(keys.into_iter().zip(vectors));
        let made =
            encoded.iter().filter_map(|((_, key), vector)| Some((*key, vector.as_deref().ok()?)));
        output.put(&made.collect::<Vec<_>>()).await?;

        blocking(move || {
            for ((row, key), vector) in encoded {
                if let Err(reason) = &vector {
                    tracing::warn!(
                        "item {} has no vector: {reason}",
                        quoted(&searcher.overlay().id(row)?)
                    );
                }
                searcher.change(|overlay| overlay.supply(row, key, vector.as_deref().ok()));
            }
            Ok(true)
        })
        .await
    }

    async fn unencoded_rows(self: &Arc<Self>) -> Result<Vec<u32>> {
        let searcher = self.clone();
        blocking(move || Ok(searcher.overlay().unencoded_rows())).await
    }

    /// Supplies those of `rows` that are stored or have been encoded, and returns the others' inputs.
    async fn supply_known(
        self: &Arc<Self>,
        rows: &[u32],
        output: &EncoderOutput,
    ) -> Result<Vec<(u32, ModelInput)>> {
        let (searcher, rows) = (self.clone(), rows.to_vec());
        let mut inputs = blocking(move || searcher.supply_stored(&rows)).await?;
        let known = output.get(&Vec::from_iter(inputs.iter().map(|(_, input)| input.key))).await?;
        let searcher = self.clone();
        blocking(move || {
            for (row, input) in inputs.extract_if(.., |(_, input)| known.contains_key(&input.key)) {
                searcher.change(|overlay| {
                    overlay.supply(row, input.key, Some(&known[&input.key].vector))
                });
            }
            Ok(inputs)
        })
        .await
    }

    /// A table may hold rows for items that joined the catalogue after it was indexed.
    fn supply_stored(&self, rows: &[u32]) -> Result<Vec<(u32, ModelInput)>> {
        let mut others = Vec::new();
        for &row in rows {
            let input = self.overlay().input(row)?;
            match self.generation.stored.item(input.names())? {
                None if self.generation.bundle.encodes_items() => others.push((row, input)),
                vector => self.change(|overlay| overlay.supply(row, input.key, vector.as_deref())),
            }
        }
        Ok(others)
    }
}
