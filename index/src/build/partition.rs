//! Splits the rows into overlapping groups of near rows, each small enough to build alone.

use std::path::Path;

use rand::prelude::*;
use rayon::prelude::*;

use super::options::BuildOptions;
use super::row_list::collect_rows;
use super::space::{Centroid, Space};
use crate::mapped::MappedMut;
use crate::{Hit, Result, Top};

/// The share of rows, those nearest to a border, that also join their second cluster. Their edges
/// join the partitions, so that the refining pass can search across them.
const OVERLAP: f64 = 0.4;
/// Clusters come out uneven, so they aim at this share of the capacity.
const FILL: f64 = 0.65;
/// Partitions of about this size stay in the processor's cache while they are built.
const FASTEST_SIZE: f64 = 6000.0;
const MAX_CLUSTERS: usize = 1024;
const SAMPLE_PER_CLUSTER: usize = 128;
const ROUNDS: usize = 10;

pub type Partition = MappedMut<u32>;

pub fn split(
    folder: &Path,
    space: &Space,
    nodes: &[u32],
    capacity: usize,
    options: &BuildOptions,
) -> Result<Vec<Partition>> {
    let mut rng = StdRng::seed_from_u64(0);
    let mut done = Vec::new();
    let mut waiting = vec![collect_rows(folder, || nodes.iter().copied())?];
    while let Some(mut rows) = waiting.pop() {
        options.report(0.0)?;
        if rows.len() > capacity {
            waiting.extend(divide(folder, space, &rows, capacity, &mut rng)?);
        } else if !rows.is_empty() {
            // Files are often sorted by kind, and a graph grown in such an order navigates badly.
            rows.shuffle(&mut rng);
            done.push(rows);
        }
    }
    // Partitions that are built together then end together.
    done.sort_by_key(|rows| std::cmp::Reverse(rows.len()));
    Ok(done)
}

/// The longest rows. Inner-product searches end among these, wherever the clusters put them, so
/// they need edges to each other.
pub fn longest(folder: &Path, space: &Space, nodes: &[u32], capacity: usize) -> Result<Partition> {
    let mut top = Top::new(capacity);
    nodes.iter().for_each(|&row| top.offer(Hit { row, score: space.square_length(row) }));
    let hits = top.into_best_first();
    let mut rows = collect_rows(folder, || hits.iter().map(|hit| hit.row))?;
    rows.shuffle(&mut StdRng::seed_from_u64(0));
    Ok(rows)
}

/// Divides `rows` into parts that are all clearly smaller.
fn divide(
    folder: &Path,
    space: &Space,
    rows: &[u32],
    capacity: usize,
    rng: &mut StdRng,
) -> Result<Vec<Partition>> {
    let wanted = rows.len() as f64 * (1.0 + OVERLAP) / (capacity as f64 * FILL).min(FASTEST_SIZE);
    // The centroids and their sample must fit where a partition will.
    let count = (wanted.ceil() as usize).min(MAX_CLUSTERS).min(capacity / 8);
    let sample: Vec<u32> =
        (0..count * SAMPLE_PER_CLUSTER).filter_map(|_| rows.choose(rng).copied()).collect();
    let centroids = k_means(space, &sample, count);

    let mut margins: Vec<f32> =
        sample.iter().map(|&r| place(space, &centroids, r).margin).collect();
    margins.sort_by(f32::total_cmp);
    let border = margins[(margins.len() as f64 * OVERLAP) as usize];

    let mut homes = MappedMut::<[u16; 2]>::scratch(folder, rows.len())?;
    homes.par_iter_mut().zip(rows).for_each(|(home, &row)| {
        let Assignment { first, second, margin } = place(space, &centroids, row);
        *home = [first, if margin <= border { second } else { first }];
    });
    let members = |cluster: u16| {
        let rows = rows.iter().zip(homes.iter());
        rows.filter(move |(_, home)| home.contains(&cluster)).map(|(&row, _)| row)
    };
    let parts: Vec<_> = (0..centroids.len() as u16)
        .map(|cluster| collect_rows(folder, || members(cluster)))
        .collect::<Result<_>>()?;
    if parts.iter().all(|part| part.len() <= rows.len() / 10 * 9) {
        return Ok(parts);
    }
    // The codes cannot tell these rows apart, so any overlapping halves will do.
    let overlapping = [&rows[..rows.len() / 5 * 3], &rows[rows.len() / 5 * 2..]];
    overlapping.iter().map(|half| collect_rows(folder, || half.iter().copied())).collect()
}

fn k_means(space: &Space, sample: &[u32], count: usize) -> Vec<Centroid> {
    let seeds = sample.iter().take(count);
    let mut centroids: Vec<_> = seeds.filter_map(|&r| space.centroid([r].into_iter())).collect();
    for _ in 0..ROUNDS {
        let homes: Vec<u16> =
            sample.par_iter().map(|&r| place(space, &centroids, r).first).collect();
        centroids = (0..centroids.len() as u16)
            .filter_map(|cluster| {
                let members = sample.iter().zip(&homes).filter(|&(_, &home)| home == cluster);
                space.centroid(members.map(|(&row, _)| row))
            })
            .collect();
    }
    centroids
}

struct Assignment {
    first: u16,
    second: u16,
    /// How much farther the second centroid is than the first, as a share of its distance.
    margin: f32,
}

fn place(space: &Space, centroids: &[Centroid], row: u32) -> Assignment {
    let point = space.point(row);
    let (mut first, mut second) = ((f32::MAX, 0), (f32::MAX, 0));
    for (centroid, cluster) in centroids.iter().zip(0..) {
        let candidate = (space.distance(point, centroid.point()), cluster);
        if candidate.0 < first.0 {
            (first, second) = (candidate, first);
        } else if candidate.0 < second.0 {
            second = candidate;
        }
    }
    let margin = (second.0 - first.0) / second.0.max(f32::MIN_POSITIVE);
    Assignment { first: first.1, second: second.1, margin }
}
