//! The loss: a softmax over each event's item and a sample of negatives that the batch shares.

use multiversion::multiversion;

use super::embedding::Embedding;
use super::items::Negative;
use super::kernels::{add_scaled, dot, exp, sum_of};
use super::matrix::{COLUMN_BLOCK, Matrix, add_product, add_transposed_product};
use super::weights::{SCALE, WIDTH};
use super::windows::Window;

/// The scores of so many positions are held at a time.
pub const SCORE_CHUNK: usize = 64;
/// As a logarithmic weight, it leaves an item out.
pub const LEFT_OUT: f32 = f32::NEG_INFINITY;

#[derive(Default)]
pub struct Softmax {
    /// In the order of their rows.
    pub negatives: Vec<Negative>,
    /// The negatives' vectors times the scale, padded to a whole block.
    vectors: Matrix,
    transposed: Matrix,
    vector_slopes: Matrix,
    /// Scores, and then their gradient.
    scores: Matrix,
    log_weights: Vec<f32>,
    /// The same, without the items that the present user has seen.
    unseen_log_weights: Vec<f32>,
}

/// The gradients that the loss gives.
#[derive(Default)]
pub struct Slopes {
    pub of_queries: Matrix,
    pub of_items: Matrix,
}

impl Softmax {
    /// The sum of the losses at all the windows' positions.
    pub fn loss(
        &mut self,
        embedding: &Embedding,
        queries: &Matrix,
        windows: &[Window],
        slopes: &mut Slopes,
    ) -> f64 {
        let columns = self.negatives.len().next_multiple_of(COLUMN_BLOCK);
        self.vectors.reset(columns, WIDTH);
        self.log_weights.clear();
        for (column, negative) in self.negatives.iter().enumerate() {
            add_scaled(self.vectors.row_mut(column), embedding.vector(negative.row), SCALE);
            self.log_weights.push(negative.log_weight);
        }
        self.log_weights.resize(columns, LEFT_OUT);
        self.transposed.transpose_from(&self.vectors);
        self.vector_slopes.reset(columns, WIDTH);
        slopes.of_queries.reset(queries.rows(), WIDTH);
        slopes.of_items.reset(embedding.vectors.rows(), WIDTH);

        let mut positions = windows
            .iter()
            .flat_map(|&window| (0..window.targets().len()).map(move |step| (window, step)));
        let (mut loss, chunk) = (0.0, SCORE_CHUNK * WIDTH);
        for (queries, of_queries) in queries.chunks(chunk).zip(slopes.of_queries.chunks_mut(chunk))
        {
            self.scores.reset(queries.len() / WIDTH, columns);
            add_product(&mut self.scores, queries, &self.transposed);
            let each = queries.chunks_exact(WIDTH).zip(of_queries.chunks_exact_mut(WIDTH));
            for (at, ((query, of_query), (window, step))) in each.zip(&mut positions).enumerate() {
                self.add_log_weights(at, window, step);
                let place = embedding.place(window.targets()[step]);
                let target = [embedding.vectors.row(place), query];
                let of_target = [slopes.of_items.row_mut(place), of_query];
                loss += f64::from(cross_entropy(self.scores.row_mut(at), target, of_target));
            }
            add_product(of_queries, &self.scores, &self.vectors);
            add_transposed_product(&mut self.vector_slopes, &self.scores, queries);
        }
        for (column, negative) in self.negatives.iter().enumerate() {
            let of_item = slopes.of_items.row_mut(embedding.place(negative.row));
            add_scaled(of_item, self.vector_slopes.row(column), SCALE);
        }
        loss
    }

    /// A new item competes only with other new ones, because a page leaves out what a user has
    /// seen. An item that comes again competes with all. A window's steps must come in order.
    fn add_log_weights(&mut self, at: usize, window: Window, step: usize) {
        let column = |row: &u32| self.negatives.binary_search_by_key(row, |other| other.row).ok();
        if step == 0 {
            self.unseen_log_weights.clone_from(&self.log_weights);
        }
        let earlier = if step == 0 { window.earlier } else { &[] };
        for seen in earlier.iter().chain([&window.likes[step]]).filter_map(column) {
            self.unseen_log_weights[seen] = LEFT_OUT;
        }
        let (target, scores) = (&window.targets()[step], self.scores.row_mut(at));
        let is_repeat = window.earlier.contains(target) || window.likes[..=step].contains(target);
        let log_weights = if is_repeat { &self.log_weights } else { &self.unseen_log_weights };
        add_scaled(scores, log_weights, 1.0);
        if let Some(itself) = column(target) {
            scores[itself] = LEFT_OUT;
        }
    }
}

/// Replaces the negatives' scores by their gradient, and adds the gradient of the target's score.
/// Scores are bounded, so their powers need no shift.
#[multiversion(targets("x86_64+avx512f+fma", "x86_64+avx2+fma"))]
fn cross_entropy(scores: &mut [f32], target: [&[f32]; 2], slopes: [&mut [f32]; 2]) -> f32 {
    let ([item, query], [of_item, of_query]) = (target, slopes);
    let score = SCALE * dot(item, query);
    for score in scores.iter_mut() {
        *score = exp(*score);
    }
    let others = sum_of(scores, scores, |odds, _| odds);
    let total = others + exp(score);
    for odds in scores {
        *odds *= total.recip();
    }
    add_scaled(of_item, query, -SCALE * others / total);
    add_scaled(of_query, item, -SCALE * others / total);
    total.ln() - score
}
