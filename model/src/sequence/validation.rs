//! Ranks each held-out event's item among a fixed sample of the items.

use std::path::Path;

use multiversion::multiversion;
use rayon::prelude::*;

use super::embedding::Network;
use super::items::{Items, Negative};
use super::kernels::{dot, exp, sum_of};
use super::matrix::{Matrix, add_product};
use super::shard::{NEGATIVES, Shard};
use super::softmax::{LEFT_OUT, SCORE_CHUNK};
use super::weights::{HISTORY, Random, SCALE, WIDTH};
use super::windows::MOST_SEEN;
use crate::Result;
use crate::mapping::Scratch;

const MOST_EXAMPLES: usize = 8192;
/// Up to so many items, the ranks are exact.
const MOST_CANDIDATES: usize = 16_384;
const CUTOFF: f32 = 10.0;

pub struct Validation {
    examples: Vec<usize>,
    candidates: Vec<Negative>,
    /// The candidates' vectors, in blocks of `[WIDTH, NEGATIVES]`.
    blocks: Scratch<f32>,
}

/// Means over the examples.
#[derive(Clone, Copy, Default)]
pub struct Figures {
    pub loss: f64,
    pub ndcg: f64,
    pub gain: f64,
}

/// One example, while the blocks of candidates pass by.
struct Ranking {
    /// The candidates that do not compete, the last first.
    left_out: Vec<usize>,
    score: f32,
    /// Estimates for all the items: how many score higher, and the sum of their odds.
    ahead: f32,
    odds: f32,
}

impl Validation {
    /// `None` if no example has a vector both for its item and in its history.
    pub fn new(items: &Items, folder: &Path, random: &mut Random) -> Result<Option<Self>> {
        let (count, mut examples) = (items.data.held_out_count(), Vec::new());
        let taken = count.min(MOST_EXAMPLES);
        for example in (0..taken).map(|at| at * count / taken) {
            let (history, next) = items.data.held_out(example);
            history.iter().chain([&next]).try_for_each(|&row| items.check(row))?;
            if items.has_vector(next) && history.iter().any(|&row| items.has_vector(row)) {
                examples.push(example);
            }
        }
        let mut candidates = Vec::new();
        items.sample(MOST_CANDIDATES, random, &mut candidates);
        let blocks = Scratch::zeros(folder, candidates.len().next_multiple_of(NEGATIVES) * WIDTH)?;
        Ok((!examples.is_empty()).then_some(Self { examples, candidates, blocks }))
    }

    /// Works in the shards' buffers, with at most `shard_events` positions in each.
    pub fn run(&mut self, network: Network, shards: &mut [Shard], shard_events: usize) -> Figures {
        let blocks = self.blocks.chunks_exact_mut(WIDTH * NEGATIVES);
        for (candidates, block) in self.candidates.chunks(NEGATIVES).zip(blocks) {
            let embedding = &mut shards[0].embedding;
            embedding.forward(network, candidates.iter().map(|candidate| candidate.row), || false);
            for (at, x) in embedding.vectors.iter().enumerate() {
                block[at % WIDTH * NEGATIVES + at / WIDTH] = SCALE * x;
            }
        }
        let parts = self.examples.par_chunks(self.examples.len().div_ceil(shards.len()));
        let sums = parts.zip(shards).map(|(examples, shard)| {
            let mut sum = Figures::default();
            for examples in examples.chunks(SCORE_CHUNK) {
                let (queries, mut rankings) = self.encode(network, examples, shard, shard_events);
                self.rank(&queries, &mut rankings);
                sum = rankings.iter().map(Ranking::figures).fold(sum, Figures::plus);
            }
            sum
        });
        let sum = sums.collect::<Vec<_>>().into_iter().fold(Figures::default(), Figures::plus);
        let count = self.examples.len() as f64;
        Figures { loss: sum.loss / count, ndcg: sum.ndcg / count, gain: sum.gain / count }
    }

    fn encode(
        &self,
        network: Network,
        examples: &[usize],
        Shard { embedding, encoder, .. }: &mut Shard,
        shard_events: usize,
    ) -> (Matrix, Vec<Ranking>) {
        let (mut queries, mut rankings) = (Matrix::zeros(examples.len(), WIDTH), Vec::new());
        let examples = examples.iter().map(|&example| network.items.data.held_out(example));
        let mut examples =
            examples.map(|(all, next)| (read(network.items, all), all, next)).peekable();
        while examples.peek().is_some() {
            let (mut batch, mut positions) = (Vec::new(), 0);
            while let Some(example) =
                examples.next_if(|next| positions + next.0.len() <= shard_events)
            {
                positions += example.0.len();
                batch.push(example);
            }
            let rows = batch.iter().flat_map(|(inputs, _, next)| inputs.iter().chain([next]));
            embedding.forward(network, rows.copied(), || false);
            let histories = batch.iter().map(|(inputs, ..)| &inputs[..]);
            encoder.forward(network.weights, embedding, histories, Default::default());
            let mut end = 0;
            for (inputs, history, next) in batch {
                end += inputs.len();
                let query = encoder.queries.row(end - 1);
                queries.row_mut(rankings.len()).copy_from_slice(query);
                let score = SCALE * dot(query, embedding.vector(next));
                let left_out = self.left_out(history, next);
                rankings.push(Ranking { left_out, score, ahead: 0.0, odds: 0.0 });
            }
        }
        (queries, rankings)
    }

    /// As in training, a new item does not compete with those that were seen.
    fn left_out(&self, history: &[u32], next: u32) -> Vec<usize> {
        let seen = &history[history.len().saturating_sub(MOST_SEEN)..];
        let rows = if seen.contains(&next) { &[] } else { seen }.iter().chain([&next]);
        let place = |row| self.candidates.binary_search_by_key(row, |other| other.row).ok();
        let mut places = Vec::from_iter(rows.filter_map(place));
        places.sort_unstable_by(|a, b| b.cmp(a));
        places
    }

    fn rank(&self, queries: &Matrix, rankings: &mut [Ranking]) {
        let (mut vectors, mut scores) = (Matrix::zeros(WIDTH, NEGATIVES), Matrix::default());
        let blocks = self.candidates.chunks(NEGATIVES).zip(self.blocks.chunks(WIDTH * NEGATIVES));
        for (number, (candidates, block)) in blocks.enumerate() {
            vectors.copy_from_slice(block);
            scores.reset(queries.rows(), NEGATIVES);
            add_product(&mut scores, queries, &vectors);
            let mut weights = [0.0; NEGATIVES];
            for (weight, candidate) in weights.iter_mut().zip(candidates) {
                *weight = candidate.log_weight.exp();
            }
            for (ranking, scores) in rankings.iter_mut().zip(scores.chunks_exact_mut(NEGATIVES)) {
                while let Some(place) =
                    ranking.left_out.pop_if(|place| *place / NEGATIVES == number)
                {
                    scores[place % NEGATIVES] = LEFT_OUT;
                }
                count(ranking, scores, &weights);
            }
        }
    }
}

/// The part of a history that the model reads when it is served.
fn read(items: &Items, history: &[u32]) -> Vec<u32> {
    let latest = history.iter().rev().filter(|&&row| items.has_vector(row)).take(HISTORY);
    let mut rows = Vec::from_iter(latest.copied());
    rows.reverse();
    rows
}

#[multiversion(targets("x86_64+avx512f+fma", "x86_64+avx2+fma"))]
fn count(ranking: &mut Ranking, scores: &mut [f32], weights: &[f32]) {
    let own = ranking.score;
    ranking.ahead +=
        sum_of(scores, weights, |score, weight| if score < own { 0.0 } else { weight });
    for score in scores.iter_mut() {
        *score = exp(*score);
    }
    ranking.odds += dot(scores, weights);
}

impl Ranking {
    fn figures(&self) -> Figures {
        let gain = f64::from(self.ahead + 2.0).log2().recip();
        let loss = f64::from((self.odds + self.score.exp()).ln() - self.score);
        Figures { loss, ndcg: if self.ahead < CUTOFF { gain } else { 0.0 }, gain }
    }
}

impl Figures {
    fn plus(self, other: Self) -> Self {
        Self {
            loss: self.loss + other.loss,
            ndcg: self.ndcg + other.ndcg,
            gain: self.gain + other.gain,
        }
    }
}
