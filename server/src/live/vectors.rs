//! Gets the vectors of new and edited items: from earlier output, the encoder, or the table.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::Result;
use nextup_model::{ItemTower, Table, TableSpec};
use xxhash_rust::xxh3::xxh3_128;

use super::Live;
use crate::generation::ModelInput;
use crate::inference::{EncoderOutput, ServingModel, encode_items};
use crate::refusal::quoted;
use crate::store::blocking;

/// Small, since text queries wait for the encoder meanwhile.
const TEXTS_PER_TURN: usize = 16;
const LOOKUPS_PER_STEP: usize = 64;

impl Live {
    /// Supplies all the pending vectors that take no encoding.
    pub async fn restore_vectors(self: &Arc<Self>, output: &EncoderOutput) -> Result<()> {
        if let ItemTower::Table(spec) = self.generation.bundle.item() {
            let (live, spec) = (self.clone(), spec.clone());
            return blocking(move || live.read_from_table(&spec)).await;
        }
        for rows in self.unencoded_rows().await?.chunks(LOOKUPS_PER_STEP) {
            self.supply_known(rows, output).await?;
        }
        Ok(())
    }

    /// Supplies a few of the pending vectors, and says whether there were any to supply.
    pub async fn encode_some(
        self: &Arc<Self>,
        output: &EncoderOutput,
        model: &ServingModel,
    ) -> Result<bool> {
        let counts = self.counts();
        if counts.pending == counts.waiting {
            return Ok(false);
        }
        if self.generation.bundle.text().is_none() {
            return self.restore_vectors(output).await.map(|()| true);
        }
        let mut rows = self.unencoded_rows().await?;
        rows.truncate(TEXTS_PER_TURN);
        let inputs = self.supply_known(&rows, output).await?;
        if inputs.is_empty() {
            return Ok(true);
        }
        let encode = move |encoder: &mut _| {
            let texts: Vec<&str> = inputs.iter().map(|(_, input)| input.text.as_str()).collect();
            let vectors = encode_items(encoder, &texts, |_| ())?;
            Ok(Vec::from_iter(inputs.iter().map(|(row, input)| (*row, input.key)).zip(vectors)))
        };
        let encoded = model.with(&self.generation, encode).await?;
        let made =
            encoded.iter().filter_map(|((_, key), vector)| Some((*key, vector.as_deref().ok()?)));
        output.put(&made.collect::<Vec<_>>()).await?;

        let live = self.clone();
        blocking(move || {
            for ((row, key), vector) in encoded {
                if let Err(reason) = &vector {
                    tracing::warn!(
                        "item {} has no vector: {reason}",
                        quoted(&live.view().id(row)?)
                    );
                }
                live.change(|view| view.supply(row, key, vector.as_deref().ok()));
            }
            Ok(true)
        })
        .await
    }

    async fn unencoded_rows(self: &Arc<Self>) -> Result<Vec<u32>> {
        let live = self.clone();
        blocking(move || Ok(live.view().unencoded_rows())).await
    }

    /// Supplies those of `rows` that have been encoded before, and returns the others' inputs.
    async fn supply_known(
        self: &Arc<Self>,
        rows: &[u32],
        output: &EncoderOutput,
    ) -> Result<Vec<(u32, ModelInput)>> {
        let (live, rows) = (self.clone(), rows.to_vec());
        let inputs = move || rows.iter().map(|&row| Ok((row, live.view().input(row)?))).collect();
        let mut inputs: Vec<(u32, ModelInput)> = blocking(inputs).await?;
        let known = output.get(&Vec::from_iter(inputs.iter().map(|(_, input)| input.key))).await?;
        let live = self.clone();
        blocking(move || {
            for (row, input) in inputs.extract_if(.., |(_, input)| known.contains_key(&input.key)) {
                live.change(|view| view.supply(row, input.key, Some(&known[&input.key].vector)));
            }
            Ok(inputs)
        })
        .await
    }

    /// A table may hold rows for items that joined the catalogue after it was indexed.
    fn read_from_table(&self, spec: &TableSpec) -> Result<()> {
        const NAMES_PER_PASS: usize = 16_384;
        let mut rows = self.view().unencoded_rows();
        while !rows.is_empty() {
            // For each name its row, and its rank: an id wins over an alias.
            let (mut wanted, mut keys) = (HashMap::new(), HashMap::new());
            while let Some(row) = rows.pop_if(|_| wanted.len() < NAMES_PER_PASS) {
                let input = self.view().input(row)?;
                let names = input.text.split('\0').map(|name| xxh3_128(name.as_bytes()));
                wanted.extend(names.zip(0u32..).map(|(name, rank)| (name, (row, rank.min(1)))));
                keys.insert(row, (input.key, None));
            }
            let mut table = Table::open(&self.generation.bundle, spec)?;
            let mut position = 0;
            while let Some(id) = table.next_id()? {
                if let Some((row, rank)) = wanted.get(&xxh3_128(id.as_bytes()))
                    && let Some((_, best)) = keys.get_mut(row)
                    && best.is_none_or(|(best_rank, _)| *rank < best_rank)
                {
                    *best = Some((*rank, position));
                }
                position += 1;
            }
            let mut vector = Vec::new();
            for (row, (key, best)) in keys {
                best.map(|(_, position)| table.read_vector(position, &mut vector)).transpose()?;
                self.change(|view| view.supply(row, key, best.map(|_| &vector[..])));
            }
        }
        Ok(())
    }
}
